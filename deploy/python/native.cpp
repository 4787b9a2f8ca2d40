// `troupe.runtime._native`: saved policies that act in Python's own process. Its types are in
// deploy/python/troupe/runtime/_native.pyi.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "core/algorithm/acting_alone.hpp"
#include "core/checkpoint/saved_run.hpp"
#include "core/envs/adapter.hpp"
#include "core/envs/spec_json.hpp"
#include "core/rollout/fragment_source.hpp"
#include "deploy/inference/served_policy.hpp"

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

class LoadedPolicy {
 public:
  LoadedPolicy(const fs::path& path, const std::string& name, uint64_t seed, bool trusted) : rng_(seed) {
    if (fs::is_regular_file(path)) {
      const ExportedPolicy read = ExportedPolicy::read(path);
      notes_ = read.notes;
      agent_ = exported_.emplace(read).agent();
      state_size_ = exported_->state_size();
      return;
    }
    const Log log = [](Severity /*severity*/, const std::string& text) {
      PyErr_WarnEx(PyExc_UserWarning, text.c_str(), 1);
    };
    const std::array<std::string, 2> no_code{"plugins=[]", "model.backend=auto"};
    run_ = open_saved_run(path, no_code, log, SavedRun::Use::policies, trusted);
    index_ = run_.spec->policy_named(name);
    const PolicySpec& spec = alone_.emplace(run_.spec->policies[index_], run_.weights.policies[index_]).spec;
    agent_ = run_.spec->env.agents[spec.agents[0]];
    agent_.observation = spec.agent.observation;
    state_size_ = spec.model.trunk().state_size();
    layout_.emplace(spec.agent.observation);
    policy_for(/*explore=*/false);
  }

  /// An export's; none for a run.
  const Metadata& notes() const { return notes_; }
  /// A run's, as it was saved; empty for an export.
  const std::string& config() const { return run_.config; }
  bool may_run_code() const { return run_.spec && !run_.spec->config().code_folders.empty(); }

  std::string spaces() const { return env_spec_to_json({{agent_}}); }
  size_t state_size() const { return state_size_; }

  /// Choices are indices on the way in, and the environment's own numbers on the way out.
  void act(const nb::ndarray<nb::ro, nb::ndim<2>, nb::c_contig, nb::device::cpu>& observations,
           const Rows<float>& actions, const std::optional<Rows<const uint8_t>>& masks,
           const std::optional<Rows<float>>& states, bool explore) {
    const Space& space = agent_.observation;
    const size_t rows = observations.shape(0);
    const auto type = space.dtype() == DType::u8 ? nb::dtype<uint8_t>() : nb::dtype<float>();
    if (observations.dtype() != type || observations.shape(1) != space.size() ||
        states.has_value() != (state_size_ > 0))
      fail("the observations or states are not those of {}", space.describe());
    const inference::ServedPolicy::Request request{
        {static_cast<const std::byte*>(observations.data()), observations.nbytes()},
        space.dtype(),
        numbers_of<float>(actions, rows, agent_.action.size(), "actions"),
        numbers_of(masks, rows, agent_.action.total_choices(), "masks"),
        numbers_of(states, rows, state_size_, "states")};
    check(request, rows);
    exported_ ? act_as_exported(*exported_, request, rows, explore) : act_as_trained(request, rows, explore);
  }

 private:
  using Request = inference::ServedPolicy::Request;

  void check(const Request& request, size_t rows) const {
    const Space& space = agent_.observation;
    const size_t choices = agent_.action.total_choices();
    for (size_t row = 0; row < rows; ++row) {
      if (!request.masks.empty() &&
          !agent_.action.leaves_a_choice(request.masks.subspan(row * choices, choices)))
        fail("the mask allows no action");
      if (request.type == DType::u8) continue;
      const std::span numbers(
          reinterpret_cast<const float*>(request.observations.data()) + row * space.size(), space.size());
      if (const size_t i = space.first_unusable(numbers); i < numbers.size())
        fail("the observation {}", space.why_unusable(numbers, i));
    }
  }

  void act_as_exported(const inference::ServedPolicy& policy, Request request, size_t rows, bool explore) {
    if (explore && policy.result_size(ExportedPolicy::sampled) == 0)
      fail("this export has only its greedy action; export the run again, or load it, to sample actions");
    request.record = explore ? ExportedPolicy::sampled : ExportedPolicy::greedy;
    request.rng = &rng_;
    if (rows > scratch_.most_rows) policy.make_room(scratch_, rows);
    // The inference library takes choices as the environment numbers them.
    if (request.type == DType::f32) {
      const auto* first = reinterpret_cast<const float*>(request.observations.data());
      numbered_.assign(first, first + rows * agent_.observation.size());
      agent_.observation.add_starts(numbered_);
      request.observations = std::as_bytes(std::span(numbered_));
    }
    policy.act(request, scratch_);
  }

  Policy& policy_for(bool explore) {
    std::unique_ptr<Policy>& policy = policies_[explore ? 1 : 0];
    if (!policy) {
      policy = run_.spec->algorithm(index_).make_policy({alone_.value().spec, explore});
      policy->load(alone_.value().weights, run_.weights.clock);
    }
    return *policy;
  }

  void act_as_trained(const Request& request, size_t rows, bool explore) {
    Policy& policy = policy_for(explore);
    if (streams_.size() < rows) {
      decisions_ = policy.make_decisions(rows);
      while (streams_.size() < rows) streams_.push_back(rng_.split());
      for (size_t row = 0; row < rows; ++row) decisions_.streams[row] = &streams_[row];
    }
    decisions_.rows = rows;
    decisions_.masks.assign(request.masks.empty() ? 0 : streams_.size() * agent_.action.total_choices(), 1);
    std::ranges::copy(request.masks, decisions_.masks.begin());
    std::ranges::copy(request.states, decisions_.states.begin());
    const ObservationLayout& layout = layout_.value();
    for (size_t row = 0; row < rows; ++row)
      layout.pack(&request.observations[row * agent_.observation.bytes()],
                  &decisions_.observations[row * layout.bytes()]);
    policy.act(decisions_);
    std::copy_n(decisions_.env_actions.begin(), request.results.size(), request.results.begin());
    std::copy_n(decisions_.next_states.begin(), request.states.size(), request.states.begin());
    agent_.action.add_starts(request.results);
  }

  AgentSpec agent_;
  Metadata notes_;
  size_t state_size_ = 0;

  SavedRun run_;
  size_t index_ = 0;
  std::optional<ActingAlone> alone_;
  std::optional<ObservationLayout> layout_;
  std::array<std::unique_ptr<Policy>, 2> policies_;  ///< Greedy, and exploring.
  Decisions decisions_;
  Rng rng_;
  std::vector<Rng> streams_;

  std::optional<inference::ServedPolicy> exported_;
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
           nb::arg().noconvert().none(), nb::arg());
  module.def("environments", &troupe::Registry<troupe::EnvFactory>::names);
}
