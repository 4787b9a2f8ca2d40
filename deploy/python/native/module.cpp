// `troupe.runtime._native`: saved policies that act in Python's own process. Its types are in
// deploy/python/troupe/runtime/_native.pyi.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "core/envs/adapter.hpp"
#include "core/envs/spec_json.hpp"
#include "core/rollout/fragment_source.hpp"
#include "deploy/python/native/saved_policy.hpp"

namespace troupe {
namespace {

namespace nb = nanobind;

template <class T>
using Rows = nb::ndarray<T, nb::ndim<2>, nb::c_contig, nb::device::cpu>;

/// A run that is opened for its policies names this environment, and never makes it.
class NoEnvironment final : public EnvAdapter {
  void declare(Options& /*options*/) override {}
  std::unique_ptr<Env> make() const override { fail("a loaded policy has no environment"); }
  std::unique_ptr<FragmentSource> serve(const RunSpec& /*spec*/, const WorkerId& /*id*/) const override {
    return nullptr;
  }
};

template <class T>
std::span<T> numbers_of(const std::optional<Rows<T>>& array, size_t rows, size_t width, const char* name) {
  if (!array) return {};
  if (array->shape(0) != rows || array->shape(1) != width)
    fail("the {} must be {} x {} numbers, and are {} x {}", name, rows, width, array->shape(0),
         array->shape(1));
  return {array->data(), array->size()};
}

using Observations = nb::ndarray<nb::ro, nb::ndim<2>, nb::c_contig, nb::device::cpu>;
/// By name, each with its shape.
using Tensors = std::map<std::string, std::pair<Shape, nb::bytes>>;

Tensors tensors_of(const Batch& batch) {
  Tensors tensors;
  for (const auto& [name, array] : batch.columns()) {
    if (array.type() == DType::f32)
      tensors.try_emplace(name, array.shape(), nb::bytes(array.bytes().data(), array.bytes().size()));
  }
  return tensors;
}

/// A run's policy, or an export.
class LoadedPolicy {
 public:
  LoadedPolicy(const fs::path& path, const std::string& name, uint64_t seed, bool trusted) : rng_(seed) {
    if (fs::is_regular_file(path)) {
      const ExportedPolicy read = ExportedPolicy::read(path);
      notes_ = read.notes;
      exported_tensors_ = read.tensors;
      agents_.fill(exported_.emplace(read).agent());
      state_size_ = exported_->state_size();
      return;
    }
    const Log log = [](Severity /*severity*/, const std::string& text) {
      PyErr_WarnEx(PyExc_UserWarning, text.c_str(), 1);
    };
    const SavedPolicy& own = saved_.emplace(path, name, trusted, log, rng_);
    agents_ = {own.agent(false), own.agent(true)};
    state_size_ = own.spec().model.trunk().state_size();
  }

  /// An export's; none for a run.
  const Metadata& notes() const { return notes_; }
  /// A run's, as it was saved; empty for an export.
  std::string config() const { return saved_ ? saved_->run().config : ""; }
  bool may_run_code() const { return saved_ && !saved_->run().spec->config().code_folders.empty(); }

  std::string spaces(bool whole) const { return env_spec_to_json({{agents_.at(whole ? 1 : 0)}}); }
  size_t state_size() const { return state_size_; }

  /// Choices are indices on the way in, and the environment's own numbers on the way out.
  void act(const Observations& observations, const Rows<float>& actions,
           const std::optional<Rows<const uint8_t>>& masks, const std::optional<Rows<float>>& states,
           bool explore) {
    const size_t rows = observations.shape(0);
    Request request = checked(agents_[0], observations, masks, states);
    request.results = numbers_of<float>(actions, rows, agents_[0].action.size(), "actions");
    if (saved_) return saved_->act(request, rows, explore);
    if (explore && exported_.value().result_size(ExportedPolicy::sampled) == 0)
      fail("this export has only its greedy action; export the run again, or load it, to sample actions");
    run_export(request, rows, explore ? ExportedPolicy::sampled : ExportedPolicy::greedy);
  }

  /// As `SavedPolicy::answer`.
  Tensors answer(const std::string& question, const Observations& observations,
                 const std::optional<Rows<float>>& actions, const std::optional<Rows<const uint8_t>>& masks,
                 const std::optional<Rows<float>>& states) {
    const size_t rows = observations.shape(0);
    const AgentSpec& agent = agents_.at(question == "explain" ? 1 : 0);
    Request request = checked(agent, observations, masks, states);
    request.results = numbers_of(actions, rows, agent.action.size(), "actions");
    for (size_t at = 0; at < request.results.size(); at += agent.action.size()) {
      const auto action = request.results.subspan(at, agent.action.size());
      if (const size_t i = agent.action.first_unusable(action); i < action.size())
        fail("the action {}", agent.action.why_unusable(action, i));
    }
    if (question != "explain" || saved_) return tensors_of(saved().answer(question, request, rows));
    Batch columns;
    for (const char* name : {"value", "q"}) {
      const size_t width = exported_.value().result_size(name);
      if (width == 0) continue;
      request.results = columns.add<float>(name, {rows, width});
      run_export(request, rows, name);
    }
    return tensors_of(columns);
  }

  double reward_unit() const { return saved_ ? saved_->reward_unit() : 1; }

  /// For each number of an action: what the model sees as 0, and how far from that it sees as 1.
  std::vector<std::pair<float, float>> action_scales() {
    const Space& action = saved().spec().agent.action;
    std::vector<std::pair<float, float>> scales;
    scales.reserve(action.size());
    for (size_t i = 0; i < action.size(); ++i) scales.emplace_back(action.centre(i), action.reach(i));
    return scales;
  }

  Tensors tensors() const { return tensors_of(saved_ ? saved_->tensors() : exported_tensors_); }
  void set_tensor(const std::string& name,
                  const nb::ndarray<const float, nb::c_contig, nb::device::cpu>& numbers) {
    saved().set_tensor(name, {numbers.data(), numbers.size()});
  }
  void save(const fs::path& folder) { saved().save(folder); }

 private:
  using Request = inference::ServedPolicy::Request;

  SavedPolicy& saved() {
    if (!saved_) fail("an export can only act and give its values and parameters; load its run instead");
    return *saved_;
  }

  Request checked(const AgentSpec& agent, const Observations& observations,
                  const std::optional<Rows<const uint8_t>>& masks,
                  const std::optional<Rows<float>>& states) const {
    const Space& space = agent.observation;
    const size_t rows = observations.shape(0), choices = agent.action.total_choices();
    const auto type = space.dtype() == DType::u8 ? nb::dtype<uint8_t>() : nb::dtype<float>();
    if (observations.dtype() != type || observations.shape(1) != space.size() ||
        states.has_value() != (state_size_ > 0))
      fail("the observations or states are not those of {}", space.describe());
    const Request request{{static_cast<const std::byte*>(observations.data()), observations.nbytes()},
                          space.dtype(),
                          {},
                          numbers_of(masks, rows, choices, "masks"),
                          numbers_of(states, rows, state_size_, "states")};
    for (size_t row = 0; row < rows; ++row) {
      if (!request.masks.empty() &&
          !agent.action.leaves_a_choice(request.masks.subspan(row * choices, choices)))
        fail("the mask allows no action");
      if (request.type == DType::u8) continue;
      const std::span numbers(
          reinterpret_cast<const float*>(request.observations.data()) + row * space.size(), space.size());
      if (const size_t i = space.first_unusable(numbers); i < numbers.size())
        fail("the observation {}", space.why_unusable(numbers, i));
    }
    return request;
  }

  void run_export(Request request, size_t rows, std::string_view record) {
    const inference::ServedPolicy& policy = exported_.value();
    request.record = record;
    request.rng = &rng_;
    if (rows > scratch_.most_rows) policy.make_room(scratch_, rows);
    // The inference library takes choices as the environment numbers them.
    if (request.type == DType::f32) {
      const auto* first = reinterpret_cast<const float*>(request.observations.data());
      numbered_.assign(first, first + rows * agents_[0].observation.size());
      agents_[0].observation.add_starts(numbered_);
      request.observations = std::as_bytes(std::span(numbered_));
    }
    policy.act(request, scratch_);
  }

  std::array<AgentSpec, 2> agents_;  ///< With the keys that the policy sees, and with all.
  Metadata notes_;
  size_t state_size_ = 0;
  Rng rng_;

  std::optional<SavedPolicy> saved_;

  std::optional<inference::ServedPolicy> exported_;
  Batch exported_tensors_;
  inference::ServedPolicy::Scratch scratch_;
  std::vector<float> numbered_;
};

const bool registered = Registry<EnvAdapter>::add<NoEnvironment>(EnvAdapter::host, "");

}  // namespace
}  // namespace troupe

NB_MODULE(_native, module) {
  using troupe::LoadedPolicy;
  namespace nb = nanobind;
  const nb::exception<troupe::Error> error(module, "Error", PyExc_ValueError);
  nb::class_<LoadedPolicy>(module, "Policy")
      .def(nb::init<const std::filesystem::path&, const std::string&, uint64_t, bool>())
      .def("notes", &LoadedPolicy::notes)
      .def("config", &LoadedPolicy::config)
      .def("may_run_code", &LoadedPolicy::may_run_code)
      .def("spaces", &LoadedPolicy::spaces)
      .def("state_size", &LoadedPolicy::state_size)
      .def("act", &LoadedPolicy::act, nb::arg(), nb::arg().noconvert(), nb::arg().none(),
           nb::arg().noconvert().none(), nb::arg())
      .def("answer", &LoadedPolicy::answer, nb::arg(), nb::arg(), nb::arg().none(), nb::arg().none(),
           nb::arg().none())
      .def("reward_unit", &LoadedPolicy::reward_unit)
      .def("action_scales", &LoadedPolicy::action_scales)
      .def("tensors", &LoadedPolicy::tensors)
      .def("set_tensor", &LoadedPolicy::set_tensor)
      .def("save", &LoadedPolicy::save);
  module.def("environments", &troupe::Registry<troupe::EnvFactory>::names);
}
