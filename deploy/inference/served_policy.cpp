#include "deploy/inference/served_policy.hpp"

#include "core/kernels/vector_math.hpp"

namespace troupe::inference {
namespace {

/// The first of the highest allowed scores, which are `count` of a row's outputs. A null mask allows all.
size_t best_choice(const kernels::Matrix& outputs, size_t row, size_t first, size_t count,
                   const uint8_t* mask) {
  const auto allowed = [&](size_t choice) { return !mask || mask[choice] != 0; };
  size_t best = 0;
  for (size_t j = 1; j < count; ++j) {
    if (allowed(j) && (!allowed(best) || outputs[first + j][row] > outputs[first + best][row])) best = j;
  }
  return best;
}

}  // namespace

ServedPolicy::ServedPolicy(const ExportedPolicy& policy)
    : agent_(policy.agent), rule_(policy.rule), encoder_(agent_.observation) {
  const Space& action = agent_.action;
  const NetworkSpec& head = policy.networks.back();
  if (action.kind() == Space::Kind::image ||
      (!rule_.atoms.empty() && action.kind() != Space::Kind::discrete) ||
      head.outputs() < rule_.outputs_for(action.continuous_size() + action.total_choices()))
    fail("its network does not fit its action");
  for (const NetworkSpec& network : policy.networks) model_.add(network);
  if (const Batch filter = policy.tensors.section("filter"); !filter.empty())
    encoder_.set_filter(Moments(filter));

  Batch own;
  for (const TensorSpec& tensor : model_.tensors()) {
    if (own.add(tensor.name, policy.tensors[tensor.name]).shape() != tensor.shape)
      fail("its tensor {} has the wrong shape", in_quotes(tensor.name));
  }
  const Array parameters = model_.flatten(own);
  if (!kernels::all_finite(parameters.view<float>())) fail("its weights are not finite");
  for (const NetworkSpec& network : model_.networks())
    networks_.emplace_back(model_, network, fused::Network::Use::inference)
        .load(parameters.view<float>().data());
}

void ServedPolicy::make_room(Scratch& scratch, size_t rows) const {
  scratch.most_rows = rows;
  scratch.observations.assign((rows * agent_.observation.bytes() + sizeof(float) - 1) / sizeof(float), 0);
  scratch.packed.resize(encoder_.layout().packs() ? rows * encoder_.layout().bytes() : 0);
  scratch.passes.resize(networks_.size());
  scratch.next_states.assign(rows * state_size(), 0);
  forward(std::as_bytes(std::span(scratch.observations)).data(), rows, scratch.next_states.data(), scratch);
}

void ServedPolicy::act(const Request& request, Scratch& scratch) const {
  const size_t rows = checked_rows(request, scratch);
  if (rows == 0) return;
  const kernels::Matrix& outputs =
      forward(stored(request, rows, scratch), rows, request.states.data(), scratch);
  const size_t choices = request.masks.size() / rows;
  const size_t size = agent_.action.size();
  for (size_t row = 0; row < rows; ++row)
    choose(outputs, row, request.masks.subspan(row * choices, choices),
           request.actions.subspan(row * size, size));
  std::copy_n(scratch.next_states.begin(), request.states.size(), request.states.begin());
}

size_t ServedPolicy::checked_rows(const Request& request, const Scratch& scratch) const {
  const Space& space = agent_.observation;
  if (request.type != space.dtype())
    fail("its observation is {}, so call {}", space.describe(),
         space.dtype() == DType::u8 ? "act_on_images" : "act");
  const size_t rows = request.observations.size() / space.bytes();
  const size_t choices = request.masks.empty() ? 0 : agent_.action.total_choices();
  if (request.observations.size() != rows * space.bytes() ||
      request.actions.size() != rows * agent_.action.size() || request.masks.size() != rows * choices) {
    fail("for each row there must be {} observed numbers, room for {} of the action, and any mask's {}",
         space.size(), agent_.action.size(), agent_.action.total_choices());
  }
  if (request.states.size() != rows * state_size())
    fail("for each row there must be {} numbers of recurrent state", state_size());
  if (!kernels::all_finite(request.states)) fail("a recurrent state is not finite");
  if (rows > scratch.most_rows) fail("{} rows are more than the caller was made for", rows);
  return rows;
}

/// The observations as a trajectory would hold them.
const std::byte* ServedPolicy::stored(const Request& request, size_t rows, Scratch& scratch) const {
  const Space& space = agent_.observation;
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

/// What each image's encoder makes of it, and then the other numbers.
fused::View ServedPolicy::features(const std::byte* observations, size_t rows, Scratch& scratch) const {
  const std::vector<ImageLeaf>& images = encoder_.layout().images();
  const NetworkSpec& next = model_.networks()[images.size()];
  if (next.layers[0].kind == LayerSpec::Kind::convolution) return {};
  scratch.inputs.resize(rows, next.inputs());
  const fused::View inputs = fused::View::of_rows(scratch.inputs);
  size_t first = 0;
  for (size_t i = 0; i < images.size(); ++i) {
    const size_t width = model_.networks()[i].outputs();
    scratch.encoded.resize(rows, width);
    fused::Pass& pass = scratch.passes[i];
    pass.rows = rows;
    pass.inputs.resize(1);
    pass.images = {observations, nullptr, &images[i], encoder_.layout().bytes()};
    pass.outputs = fused::View::of_rows(scratch.encoded);
    networks_[i].forward(pass, scratch.workspace);
    fused::copy(pass.outputs, rows, width, inputs.from(0, std::exchange(first, first + width)));
  }
  encoder_.encode(observations, nullptr, rows, inputs.data + first, inputs.by_row, next.inputs() - first);
  return inputs;
}

const kernels::Matrix& ServedPolicy::forward(const std::byte* observations, size_t rows, float* states,
                                             Scratch& scratch) const {
  fused::View inputs = features(observations, rows, scratch);
  for (size_t i = encoder_.layout().images().size(); i < networks_.size(); ++i) {
    const NetworkSpec& spec = model_.networks()[i];
    const auto room = [&](kernels::Matrix& matrix, bool in_columns) {
      in_columns ? matrix.resize(spec.outputs(), rows + kernels::max_lanes)
                 : matrix.resize(rows, spec.outputs());
      return in_columns ? fused::View::of_columns(matrix) : fused::View::of_rows(matrix);
    };
    // The next network reads rows and `choose` reads columns, whichever this one writes.
    const bool last = i + 1 == networks_.size();
    const fused::View wanted = room(scratch.outputs[last ? 1 : 0], last);
    fused::Pass& pass = scratch.passes[i];
    pass.rows = rows;
    pass.inputs = {inputs, {states, state_size(), 1}};
    pass.images = {.pixels = observations, .scale = encoder_.layout().pixel_scale()};
    pass.outputs = spec.is_head() == last ? wanted : room(scratch.written, !last);
    pass.next_state = {scratch.next_states.data(), state_size(), 1};
    networks_[i].forward(pass, scratch.workspace);
    if (pass.outputs.data != wanted.data) fused::copy(pass.outputs, rows, spec.outputs(), wanted);
    inputs = wanted;
  }
  return rule_.atoms.empty() ? scratch.outputs[1] : expected_values(scratch.outputs[1], rows, scratch);
}

const kernels::Matrix& ServedPolicy::expected_values(const kernels::Matrix& outputs, size_t rows,
                                                     Scratch& scratch) const {
  const size_t atoms = rule_.atoms.size();
  const size_t choices = agent_.action.total_choices();
  scratch.scores.resize(choices, rows);
  scratch.shifts.assign(atoms, 0);
  scratch.logits.resize(atoms);
  for (size_t row = 0; row < rows; ++row) {
    for (size_t k = 0; rule_.dueling && k < atoms; ++k) {
      float total = 0;
      for (size_t choice = 0; choice < choices; ++choice) total += outputs[choice * atoms + k][row];
      scratch.shifts[k] = outputs[choices * atoms + k][row] - total / static_cast<float>(choices);
    }
    for (size_t choice = 0; choice < choices; ++choice) {
      for (size_t k = 0; k < atoms; ++k)
        scratch.logits[k] = scratch.shifts[k] + outputs[choice * atoms + k][row];
      const float highest = std::ranges::max(scratch.logits);
      float total = 0, weighted = 0;
      for (size_t k = 0; k < atoms; ++k) {
        const float weight = std::exp(scratch.logits[k] - highest);
        total += weight;
        weighted += weight * rule_.atoms[k];
      }
      scratch.scores[choice][row] = weighted / total;
    }
  }
  return scratch.scores;
}

void ServedPolicy::choose(const kernels::Matrix& outputs, size_t row, std::span<const uint8_t> mask,
                          std::span<float> action) const {
  const Space& space = agent_.action;
  if (!mask.empty() && !space.leaves_a_choice(mask)) fail("mask {} allows no action", row);
  size_t flags = 0;
  for (size_t i = 0, first = 0; i < action.size(); ++i) {
    const size_t count = space.choices()[i];
    const float output = outputs[first][row];
    const uint8_t* allowed = mask.empty() ? nullptr : mask.data() + flags;
    action[i] = count > 0
                    ? space.starts()[i] + static_cast<float>(best_choice(outputs, row, first, count, allowed))
                    : space.from_model(i, rule_.squashed ? std::tanh(output) : output);
    flags += count;
    first += std::max<size_t>(count, 1);
    if (!std::isfinite(action[i])) fail("the action for observation {} is not finite", row);
  }
}

}  // namespace troupe::inference
