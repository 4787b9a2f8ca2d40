#include "deploy/inference/served_policy.hpp"

#include "core/backends/cpu/program.hpp"
#include "core/kernels/vector_math.hpp"
#include "core/support/text.hpp"

namespace troupe::inference {

ServedPolicy::ServedPolicy(ExportedPolicy policy)
    : policy_(std::move(policy)), encoder_(agent().observation) {
  if (const Batch filter = policy_.tensors.section("filter"); !filter.empty())
    encoder_.set_filter(Moments(filter));
  const ModelSpec& model = policy_.model;
  Batch own;
  for (const TensorSpec& tensor : model.tensors()) {
    if (own.add(tensor.name, policy_.tensors[tensor.name]).shape() != tensor.shape)
      fail("its tensor {} has the wrong shape", in_quotes(tensor.name));
  }
  parameters_ = model.flatten(own);
  policy_.tensors = {};
  if (!kernels::all_finite(parameters_.view<float>())) fail("its weights are not finite");

  // Once every record has been compiled and the weights are loaded, later programs change nothing here.
  executor_ = std::make_unique<graph::FusedExecutor>(graph::ExecutorSpec{model});
  executor_->lend(parameters_.view<float>());
  Scratch scratch;
  for (const auto& [name, record] : policy_.records) program_for(name, scratch);
  for (size_t i = 0; i < model.networks().size(); ++i)
    executor_->refresh(std::array{&executor_->network(i, At::current)});
}

size_t ServedPolicy::result_size(std::string_view record) const {
  const auto found = policy_.records.find(record);
  return found == policy_.records.end() ? 0 : found->second[found->second.outputs[0].id].width;
}

graph::Program& ServedPolicy::program_for(std::string_view record, Scratch& scratch) const {
  auto found = scratch.programs.find(record);
  if (found == scratch.programs.end()) {
    found =
        scratch.programs
            .emplace(record, std::make_unique<graph::FusedProgram>(
                                 *executor_, policy_.records.find(record)->second, encoder_, scratch.runner))
            .first;
  }
  return *found->second;
}

void ServedPolicy::make_room(Scratch& scratch, size_t rows) const {
  scratch.most_rows = rows;
  scratch.observations.assign((rows * agent().observation.bytes() + sizeof(float) - 1) / sizeof(float), 0);
  scratch.packed.resize(encoder_.layout().packs() ? rows * encoder_.layout().bytes() : 0);
  scratch.full_masks.assign(rows * agent().action.total_choices(), 1);
  scratch.next_states.assign(rows * state_size(), 0);
  std::vector<float> states = scratch.next_states;
  try {
    run({.observations = {}, .results = {}, .masks = {}, .states = states},
        std::as_bytes(std::span(scratch.observations)).data(), rows, scratch);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): zeros may be no index of its embedding.
  }
}

void ServedPolicy::act(const Request& request, Scratch& scratch) const {
  const size_t rows = checked_rows(request, scratch);
  if (rows == 0) return;
  run(request, stored(request, rows, scratch), rows, scratch);
  const bool is_action = ExportedPolicy::gives_action(request.record);
  const Space& space = agent().action;
  for (size_t row = 0, at = 0, size = request.results.size() / rows; row < rows; ++row) {
    for (size_t i = 0; i < size; ++i, ++at) {
      const float result = scratch.results[at];
      request.results[at] = !is_action               ? result
                            : space.choices()[i] > 0 ? space.starts()[i] + result
                                                     : space.from_model(i, result);
      if (!std::isfinite(request.results[at]))
        fail("the {} for observation {} is not finite", request.record, row);
    }
  }
  if (is_action) std::copy_n(scratch.next_states.begin(), request.states.size(), request.states.begin());
}

void ServedPolicy::run(const Request& request, const std::byte* observations, size_t rows,
                       Scratch& scratch) const {
  graph::Program& program = program_for(request.record, scratch);
  const uint8_t* masks = request.masks.empty() ? scratch.full_masks.data() : request.masks.data();
  for (size_t i = 0; i < program.inputs.size(); ++i) {
    const graph::Op op = program.inputs[i].op;
    program.bind(i, op == graph::Op::column ? graph::Source{masks, DType::u8, rows}
                    : op == graph::Op::state
                        ? graph::Source{request.states.data(), DType::f32, rows}
                        : graph::Source{observations, agent().observation.stored_dtype(), rows});
  }
  Rng unused(0);
  Rng& rng = request.rng ? *request.rng : unused;
  program.run({.rows = rows, .noise = program.noise.draw(rows, [&](size_t /*row*/) -> Rng& { return rng; })});
  scratch.results.resize(scratch.most_rows * result_size(request.record));
  const std::array outputs{scratch.results.data(), scratch.next_states.data()};
  program.read(
      std::span(outputs).first(ExportedPolicy::gives_action(request.record) && state_size() > 0 ? 2 : 1));
}

size_t ServedPolicy::checked_rows(const Request& request, const Scratch& scratch) const {
  const Space& space = agent().observation;
  if (request.type != space.dtype())
    fail("its observation is {}, so call {}", space.describe(),
         space.dtype() == DType::u8 ? "act_on_images" : "act");
  const size_t rows = request.observations.size() / space.bytes();
  const size_t choices = request.masks.empty() ? 0 : agent().action.total_choices();
  const size_t size = result_size(request.record);
  if (size == 0) {
    std::vector<std::string> names;
    names.reserve(policy_.records.size());
    for (const auto& [name, record] : policy_.records) names.push_back(name);
    fail("this policy has no output {}; it has {}", in_quotes(std::string(request.record)),
         quoted_list(names));
  }
  if (request.observations.size() != rows * space.bytes() || request.results.size() != rows * size ||
      request.masks.size() != rows * choices) {
    fail("for each row there must be {} observed numbers, room for {} of the {}, and any mask's {}",
         space.size(), size, request.record, agent().action.total_choices());
  }
  if (request.states.size() != rows * state_size())
    fail("for each row there must be {} numbers of recurrent state", state_size());
  if (!kernels::all_finite(request.states)) fail("a recurrent state is not finite");
  if (rows > scratch.most_rows) fail("{} rows are more than the caller was made for", rows);
  for (size_t row = 0; choices > 0 && row < rows; ++row) {
    if (!agent().action.leaves_a_choice(request.masks.subspan(row * choices, choices)))
      fail("mask {} allows no action", row);
  }
  return rows;
}

/// The observations as a trajectory would hold them.
const std::byte* ServedPolicy::stored(const Request& request, size_t rows, Scratch& scratch) const {
  const Space& space = agent().observation;
  if (space.kind() == Space::Kind::image) return request.observations.data();
  const std::span<float> values = std::span(scratch.observations).first(rows * space.size());
  std::ranges::copy(request.observations, std::as_writable_bytes(values).begin());
  space.remove_starts(values);
  for (size_t row = 0; row < rows; ++row) {
    const auto value = values.subspan(row * space.size(), space.size());
    if (const size_t i = space.first_unusable(value); i < value.size())
      fail("observation {} {}", row, space.why_unusable(value, i));
  }
  const ObservationLayout& layout = encoder_.layout();
  const std::byte* flat = std::as_bytes(values).data();
  if (!layout.packs()) return flat;
  for (size_t row = 0; row < rows; ++row)
    layout.pack(flat + row * space.bytes(), &scratch.packed[row * layout.bytes()]);
  return scratch.packed.data();
}

}  // namespace troupe::inference
