#include "core/learning/update_path.hpp"

#include <utility>

#include "core/data/trajectory.hpp"
#include "core/kernels/vector_math.hpp"

namespace troupe {
namespace {

Batch policy_weights(Array parameters, const Batch& filter) {
  Batch weights;
  weights.add("parameters", std::move(parameters));
  weights.add_section("filter", filter);
  return weights;
}

Array finite_parameters(const Learner& learner, const PolicySpec& policy, size_t count) {
  Array parameters = learner.parameters(count);
  if (!kernels::all_finite(parameters.view<float>())) {
    fail("the weights of the policy {} are no longer finite", in_quotes(policy.name));
  }
  return parameters;
}

}  // namespace

Weights unpack_weights(const RunSpec& spec, const LearnerState& saved) {
  Weights weights{.version = {}, .clock = saved.clock, .policies = {}};
  for (const PolicySpec& policy : spec.policies) {
    const Batch own = saved.weights.section(policy.name);
    if (own.empty()) fail("no policy {} was saved", in_quotes(policy.name));
    weights.policies.push_back(
        policy_weights(policy.model.flatten(own.section("model")), own.section("filter")));
  }
  return weights;
}

UpdatePath::Trainee::Trainee(const PolicySpec& spec)
    : spec(spec), encoder(spec.agent.observation), filter(spec.agent.observation.size()) {}

UpdatePath::UpdatePath(const RunSpec& spec, Shard shard, int64_t generation)
    : spec_(spec), version_{.generation = generation, .publication = -1} {
  const Config& config = spec.config();
  const auto seed = static_cast<uint64_t>(config.seed);
  for (size_t p = 0; p < spec.policies.size(); ++p) {
    Trainee& trainee = trainees_.emplace_back(spec.policies[p]);
    const std::vector<float> initial =
        trainee.spec.model.initial_parameters(Rng(seed, Stream::initial_weights, {p}));
    trainee.learner = spec.algorithm().make_learner({.spec = trainee.spec,
                                                     .encoder = trainee.encoder,
                                                     .initial_parameters = initial,
                                                     .rng = Rng(seed, Stream::learner, {p}),
                                                     .shard = shard,
                                                     .device = config.learners.device.front(),
                                                     .threads = config.learners.threads});
  }
}

bool UpdatePath::at_limit() const {
  const auto& limit = spec_.config().stop.updates;
  return limit && clock_.updates >= *limit;
}

void UpdatePath::begin(const Draw& draw) {
  const double idle = stopwatch_.lap();
  if (version_.publication >= 0) metrics_.sum("seconds_learner_idle", idle);
  draw_ = draw;
  clock_.env_steps += draw.new_env_steps;
  for (const int64_t updates : draw.sampled_at) {
    metrics_.mean("policy_lag", static_cast<double>(clock_.updates - updates));
    metrics_.max("policy_lag_max", static_cast<double>(clock_.updates - updates));
  }
  next_ = minibatches_ = 0;
  for (size_t p = 0; p < trainees_.size(); ++p) {
    Trainee& trainee = trainees_[p];
    const bool has_data = p < draw.data.size() && draw.data[p].rows() > 0 && !at_limit();
    trainee.minibatches = has_data ? trainee.learner->prepare(draw.data[p], trainee.metrics) : 0;
    trainee.errors.clear();
    minibatches_ = std::max(minibatches_, trainee.minibatches);
  }
  metrics_.sum("seconds_prepare", stopwatch_.lap());
}

void UpdatePath::gradients() {
  for (Trainee& trainee : trainees_) {
    if (takes_part(trainee)) trainee.learner->gradients(next_, clock_);
  }
  metrics_.sum("seconds_gradients", stopwatch_.lap());
}

std::vector<Batch> UpdatePath::take_gradients() {
  std::vector<Batch> gradients;
  for (Trainee& trainee : trainees_)
    gradients.push_back(takes_part(trainee) ? trainee.learner->take_gradients() : Batch());
  return gradients;
}

void UpdatePath::set_gradients(std::span<const std::vector<Batch>> shares) {
  for (size_t p = 0; p < trainees_.size(); ++p) {
    if (!takes_part(trainees_[p])) continue;
    Batch total;
    for (const auto& [name, first] : shares.front().at(p).columns()) {
      const std::span<float> sum = total.add(name, Array::of(first.view<float>())).edit<float>();
      for (const std::vector<Batch>& share : shares.subspan(1)) {
        const auto term = share.at(p).view<float>(name);
        if (term.size() != sum.size()) fail("two learners disagree on the size of {}", in_quotes(name));
        kernels::blend(sum, 1, term, 1);
      }
    }
    trainees_[p].learner->set_gradients(total);
  }
  metrics_.sum("seconds_exchange", stopwatch_.lap());
}

void UpdatePath::apply() {
  for (Trainee& trainee : trainees_) {
    if (!takes_part(trainee)) continue;
    try {
      trainee.learner->apply(clock_, trainee.metrics);
    } catch (const Error& error) {
      fail("update {} of the policy {}: {}", clock_.updates + 1, in_quotes(trainee.spec.name), error.what());
    }
    const std::span<const float> errors = trainee.learner->errors();
    trainee.errors.insert(trainee.errors.end(), errors.begin(), errors.end());
    if (trainee.published.rows() > 0) trainee.published = {};
  }
  ++next_;
  ++clock_.updates;
  metrics_.sum("seconds_apply", stopwatch_.lap());
}

Feedback UpdatePath::finish() {
  Feedback feedback{.clock = clock_, .errors = std::vector<Batch>(trainees_.size())};
  for (size_t p = 0; p < trainees_.size(); ++p) {
    Trainee& trainee = trainees_[p];
    if (p < draw_.new_observations.size()) {
      trainee.filter.merge(draw_.new_observations[p]);
      trainee.encoder.set_filter(trainee.filter);
    }
    const Array* keys = trainee.errors.empty() ? nullptr : draw_.data[p].find(column::key);
    if (!keys) continue;
    feedback.errors[p].add(column::key, keys->part(0, DType::i64, {trainee.errors.size()}));
    feedback.errors[p].add(column::error, Array::of(trainee.errors));
  }
  draw_ = {};
  return feedback;
}

Weights UpdatePath::publish() {
  ++version_.publication;
  if (version_.publication == 0) stopwatch_.lap();
  return weights();
}

Weights UpdatePath::weights() {
  Weights weights{.version = version_, .clock = clock_, .policies = {}};
  for (Trainee& trainee : trainees_) {
    if (trainee.published.rows() == 0) {
      trainee.published = finite_parameters(*trainee.learner, trainee.spec, trainee.spec.model.acting_size());
    }
    weights.policies.push_back(
        policy_weights(trainee.published, trainee.filter.count() > 0 ? trainee.filter.state() : Batch()));
  }
  return weights;
}

Metrics UpdatePath::take_metrics() {
  Metrics all;
  for (size_t p = 0; p < trainees_.size(); ++p)
    all.merge(std::exchange(trainees_[p].metrics, {}), spec_.metric_prefix(p));
  all.merge(std::exchange(metrics_, {}));
  return all;
}

LearnerState UpdatePath::state() const {
  LearnerState state{.clock = clock_, .weights = {}, .optimiser = {}};
  for (const Trainee& trainee : trainees_) {
    const PolicySpec& policy = trainee.spec;
    const Array parameters = finite_parameters(*trainee.learner, policy, policy.model.size());
    state.weights.add_section(policy.name + "/model", policy.model.name_tensors(parameters));
    if (trainee.filter.count() > 0)
      state.weights.add_section(policy.name + "/filter", trainee.filter.state());
    state.optimiser.add_section(policy.name, trainee.learner->state());
  }
  return state;
}

void UpdatePath::restore(const LearnerState& state) {
  clock_ = state.clock;
  const Weights weights = unpack_weights(spec_, state);
  for (size_t p = 0; p < trainees_.size(); ++p) {
    Trainee& trainee = trainees_[p];
    trainee.learner->restore(weights.policies[p].view<float>("parameters"),
                             state.optimiser.section(trainee.spec.name));
    if (const Batch filter = weights.policies[p].section("filter"); !filter.empty())
      trainee.filter = Moments(filter);
    trainee.encoder.set_filter(trainee.filter);
    trainee.published = {};
  }
}

}  // namespace troupe
