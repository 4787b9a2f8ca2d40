#include "core/learner/update_path.hpp"

#include <utility>

#include "core/backends/parameter_store.hpp"
#include "core/data/trajectory.hpp"
#include "core/kernels/vector_math.hpp"
#include "core/learner/first_update.hpp"
#include "core/learner/reward_scaler.hpp"
#include "core/support/thread_pool.hpp"

namespace troupe {
namespace {

/// Within a round the clock moves by this many env steps at a time, since each move of a target network is a
/// pass over its weights.
constexpr int64_t clock_stride = 8;
constexpr const char* unit_name = "reward_unit";
/// An outlier among the observations is reported from this many standard deviations on.
constexpr double reported_deviations = 1e4;

Batch policy_weights(Array parameters, const Batch& filter, const Array* reward_unit = nullptr) {
  Batch weights;
  weights.add("parameters", std::move(parameters));
  weights.add_section("filter", filter);
  if (reward_unit) weights.add(unit_name, *reward_unit);
  return weights;
}

/// A run from before version 3 gives values in the spread of its returns, and goes on so when it is resumed.
bool gives_scaled_values(const RunSpec& spec, size_t policy) {
  return spec.config().version < 3 && scales_rewards_by_returns(spec.algorithm(policy));
}

/// Of a large model, a publication looks at this many of the last weights: one that has diverged is not
/// finite anywhere, and reading them all would cost as much as the copy. A checkpoint looks at all.
constexpr size_t checked_when_published = 1 << 18;

Array finite_parameters(const Learner& learner, const PolicySpec& policy, size_t count,
                        size_t checked = SIZE_MAX) {
  Array parameters = learner.parameters(count);
  if (!kernels::all_finite(parameters.view<float>().last(std::min(parameters.rows(), checked)))) {
    fail("the weights of the policy {} are no longer finite", in_quotes(policy.name));
  }
  return parameters;
}

[[noreturn]] void fail_update(int64_t update, const PolicySpec& policy, const Error& error) {
  fail("update {} of the policy {}: {}", update, in_quotes(policy.name), error.what());
}

/// What the run's diagnostics need to know of a batch.
void log_steps(const DataPlan& plan, const Space& action, const Batch& data, Metrics& metrics) {
  if (plan.replay) {
    float largest = 0;
    for (const float reward : data.view<float>(column::reward)) largest = std::max(largest, std::abs(reward));
    metrics.max("reward_magnitude_max", largest);
  }
  if (!plan.samples()) return;
  const auto actions = data.view<float>(column::action);
  const Array* kind = data.find(column::kind);
  const auto kinds = kind ? kind->view<RowKind>() : std::span<const RowKind>();
  const auto steps = kind ? static_cast<size_t>(std::ranges::count(kinds, RowKind::step)) : data.rows();
  size_t bounded = 0, at_bounds = 0;
  for (size_t i = 0; i < action.size(); ++i) {
    if (action.choices()[i] > 0 || !action.has_range(i)) continue;
    bounded += steps;
    for (size_t row = 0, at = i; at < actions.size(); ++row, at += action.size())
      at_bounds += std::abs(actions[at]) > 0.99F && (kinds.empty() || kinds[row] == RowKind::step) ? 1 : 0;
  }
  if (const auto count = static_cast<double>(bounded); count > 0)
    metrics.mean("actions_at_bounds", static_cast<double>(at_bounds) / count, count);
}

}  // namespace

Batch pack_weights(const RunSpec& spec, const Weights& whole) {
  Batch packed;
  for (size_t p = 0; p < spec.policies.size(); ++p) {
    const PolicySpec& policy = spec.policies[p];
    packed.add_section(policy.name + "/model", policy.model.name_tensors(whole.policies.at(p)["parameters"]));
    packed.add_section(policy.name + "/filter", whole.policies[p].section("filter"));
    if (const Array* unit = whole.policies[p].find(unit_name))
      packed.add(policy.name + "/" + unit_name, *unit);
  }
  return packed;
}

Weights unpack_weights(const RunSpec& spec, const LearnerState& saved) {
  Weights weights{.version = {}, .clock = saved.clock, .policies = {}};
  for (const PolicySpec& policy : spec.policies) {
    const Batch own = saved.weights.section(policy.name);
    if (own.empty()) fail("no policy {} was saved", in_quotes(policy.name));
    weights.policies.push_back(policy_weights(policy.model.flatten(own.section("model")),
                                              own.section("filter"), own.find(unit_name)));
  }
  return weights;
}

UpdatePath::Trainee::Trainee(const PolicySpec& spec) : spec(spec), encoder(spec.agent.observation) {
  if (spec.normalizes && !spec.frozen) set_normaliser(Normaliser(encoder.layout().vector_size()));
}

void UpdatePath::Trainee::set_normaliser(Normaliser given) {
  normaliser = std::move(given);
  normaliser.pool_entities(encoder.layout().sets());
  follow_normaliser();
}

void UpdatePath::Trainee::count(std::span<const float> observations) {
  if (observations.empty()) return;
  normaliser.add(observations);
  follow_normaliser();
  const auto outlier = normaliser.farthest_outlier();
  if (!outlier || outlier->deviations < reported_deviations) return;
  metrics.max("observation_outlier", outlier->value);
  metrics.max("observation_outlier_index", static_cast<double>(outlier->index));
}

void UpdatePath::Trainee::follow_normaliser() {
  const Moments moments = normaliser.moments();
  encoder.set_filter(moments);
  filter = moments.state();
  has_counted = moments.count() > 0;
}

UpdatePath::UpdatePath(const RunSpec& spec, Partition shard, int64_t generation, Site site,
                       const std::string& device, const std::shared_ptr<ThreadPool>& pool)
    : spec_(spec),
      shard_(shard),
      device_(!device.empty()         ? device
              : site == Site::learner ? spec.device(shard.rank)
                                      : "cpu"),
      on_learner_(site == Site::learner),
      given_gradients_(spec.plan.worker_gradients && site == Site::learner),
      callbacks_(given_gradients_ ? CallbackList() : spec.make_callbacks()),
      version_{.generation = generation, .publication = -1} {
  const Config& config = spec.config();
  const auto seed = static_cast<uint64_t>(config.seed);
  spec.set_up_device(device_);
  const Backend backend = spec.policies[0].backend_on(device_);
  for (size_t p = 0; p < spec.policies.size(); ++p) {
    Trainee& trainee = trainees_.emplace_back(spec.policies[p]);
    LearnerContext context = context_of(p);
    context.threads = pool ? pool->threads() : 1;
    context.pool = pool;
    trainee.learner = spec.algorithm(p).make_learner(context);
    trainee.is_unchecked = backend == Backend::cuda;
    if (!on_learner_) continue;
    trainee.learner->set_parameters(
        trainee.spec.model.initial_parameters(Rng(seed, Stream::initial_weights, {p})));
  }
  if (!spec.league || !on_learner_) return;
  league_.emplace(spec);
  league_policy_ = spec.league->policy;
}

LearnerContext UpdatePath::context_of(size_t policy) const {
  return {.spec = trainees_[policy].spec,
          .encoder = trainees_[policy].encoder,
          .rng = Rng(static_cast<uint64_t>(spec_.config().seed), Stream::learner, {policy}),
          .shard = shard_,
          .device = device_};
}

void UpdatePath::load(std::span<const Batch> policies) {
  for (size_t p = 0; p < policies.size(); ++p) {
    if (policies[p].empty()) continue;
    Trainee& trainee = trainees_.at(p);
    const auto parameters = policies[p].view<float>("parameters");
    if (parameters.size() != trainee.spec.model.size())
      fail("the policy {} needs its whole weights", in_quotes(trainee.spec.name));
    trainee.learner->set_parameters(parameters);
    if (const Batch filter = policies[p].section("filter"); !filter.empty())
      trainee.set_normaliser(Normaliser(Moments(filter)));
    if (const Array* unit = policies[p].find(unit_name))
      trainee.learner->set_reward_unit(unit->value<double>());
    trainee.published = {};
  }
}

Fragment UpdatePath::differentiate(Fragment fragment, const Weights& weights) {
  load(weights.policies);
  clock_ = weights.clock;
  for (size_t p = 0; p < trainees_.size(); ++p) {
    std::vector<float> observations;
    if (trainees_[p].spec.normalizes)
      trainees_[p].encoder.layout().read_vectors(fragment.trajectories.at(p), observations);
    fragment.readings.push_back({Array::of(observations), Array(DType::f32, {0})});
  }
  Draw draw;
  draw.data = std::move(fragment.trajectories);
  begin(draw);
  gradients();
  Share share = take_gradients();
  fragment.trajectories = std::move(share.gradients);
  fragment.metrics.merge(share.metrics);
  fragment.metrics.merge(take_metrics());
  return fragment;
}

bool UpdatePath::at_limit() const {
  const auto& stop = spec_.config().stop;
  return clock_.updates >= stop.updates.value_or(INT64_MAX) ||
         (spec_.plan.steps_per_update() > 0 && clock_.env_steps >= stop.env_steps.value_or(INT64_MAX));
}

void UpdatePath::begin(const Draw& draw) {
  const double idle = lap();
  if (version_.publication >= 0) metrics_.sum("seconds_learner_idle", idle);
  draw_ = draw;
  follow_with_league();
  if (league_) league_->count(draw.games, metrics_);
  clock_.env_steps += draw.new_env_steps;
  for (const int64_t updates : draw.sampled_at) {
    metrics_.mean("policy_lag", static_cast<double>(clock_.updates - updates));
    metrics_.max("policy_lag_max", static_cast<double>(clock_.updates - updates));
  }
  next_ = minibatches_ = 0;
  for (size_t p = 0; p < trainees_.size(); ++p) {
    Trainee& trainee = trainees_[p];
    if (p < draw.new_readings.size()) trainee.learner->count_rewards(draw.new_readings[p], trainee.metrics);
    trainee.counted_early = !trainee.has_counted;
    if (trainee.counted_early) count_observations(p);
    const bool has_data = p < draw.data.size() && draw.data[p].rows() > 0 && !at_limit();
    trainee.minibatches = !has_data ? 0 : given_gradients_ ? 1 : prepare(p);
    if (has_data && !given_gradients_)
      log_steps(spec_.plan, trainee.spec.agent.action, draw.data[p], trainee.metrics);
    trainee.errors.clear();
    minibatches_ = std::max(minibatches_, trainee.minibatches);
  }
  metrics_.sum("seconds_prepare", lap());
}

size_t UpdatePath::prepare(size_t policy) {
  Trainee& trainee = trainees_[policy];
  const Batch& data = draw_.data[policy];
  if (std::exchange(trainee.is_unchecked, false)) {
    const Stopwatch checking;
    trainee.metrics.max("cuda_difference", check_first_update(spec_.algorithm(policy), context_of(policy),
                                                              *trainee.learner, data, clock_));
    settling_ += checking.seconds();
  }
  if (policy < draw_.frames.size() && draw_.frames[policy].find("places"))
    trainee.learner->take_frames(draw_.frames[policy]);
  return trainee.learner->prepare(data, trainee.metrics);
}

/// Not before the first update, which the CPU must be able to make, and which shows how much memory is left.
/// Callbacks are shown each update's observations, and so are any other learners.
bool UpdatePath::keeps_frames(size_t policy) {
  Trainee& trainee = trainees_[policy];
  const Array* room = policy < draw_.frames.size() ? draw_.frames[policy].find("room") : nullptr;
  if (!room || trainee.minibatches == 0 || !callbacks_.empty() || shard_.count > 1) return false;
  const auto sizes = room->view<uint64_t>();
  if (sizes.size() != 2 || !trainee.learner->keep_frames(sizes[0], sizes[1])) return false;
  trainee.metrics.max("replay_device_bytes", static_cast<double>(sizes[0] * sizes[1]));
  return true;
}

void UpdatePath::count_observations(size_t policy) {
  Trainee& trainee = trainees_[policy];
  if (!on_learner_ || !trainee.spec.normalizes || trainee.spec.frozen) return;
  if (policy < draw_.new_readings.size())
    return trainee.count(draw_.new_readings[policy].observations.view<float>());
  if (spec_.plan.replay || given_gradients_ || policy >= draw_.data.size()) return;
  std::vector<float> observations;
  trainee.encoder.layout().read_vectors(draw_.data[policy], observations);
  trainee.count(observations);
}

/// A round's steps all come before its first update. Target networks and schedules follow the steps that the
/// updates so far have paid for instead, and so move alike however large a round is.
Clock UpdatePath::paced_clock() const {
  if (!spec_.plan.replay || !spec_.plan.samples()) return clock_;
  const auto to_come =
      static_cast<double>(draw_.updates_to_come) + static_cast<double>(minibatches_ - next_ - 1);
  const auto unpaid = static_cast<int64_t>(to_come / spec_.plan.replay->updates_per_step + 1e-6);
  return {std::max<int64_t>(clock_.env_steps - unpaid / clock_stride * clock_stride, 0), clock_.updates};
}

void UpdatePath::gradients() {
  for (size_t p = 0; p < trainees_.size(); ++p) {
    Trainee& trainee = trainees_[p];
    if (!takes_part(trainee)) continue;
    given_gradients_ ? trainee.learner->set_gradients(draw_.data[p])
                     : trainee.learner->gradients(next_, paced_clock());
    if (!callbacks_.empty()) call_back(trainee, p);
  }
  metrics_.sum("seconds_gradients", lap());
}

void UpdatePath::call_back(const Trainee& trainee, size_t policy) {
  const Batch rows = trainee.learner->last_rows();
  Metrics logged;
  for (const auto& callbacks : callbacks_)
    callbacks->on_learn_on_batch({trainee.spec.name, rows, clock_, shard_.rank}, logged);
  logged.weigh_means(static_cast<double>(rows.rows()));
  called_back_.merge(logged, spec_.metric_prefix(policy));
}

Share UpdatePath::take_gradients() {
  Share share{{}, std::exchange(called_back_, {})};
  for (Trainee& trainee : trainees_) {
    if (takes_part(trainee)) trainee.learner->before_take_gradients();
  }
  for (Trainee& trainee : trainees_) {
    share.gradients.push_back(takes_part(trainee) ? trainee.learner->take_gradients() : Batch());
  }
  return share;
}

void UpdatePath::set_gradients(const Share& total) {
  called_back_.merge(total.metrics);
  for (size_t p = 0; p < trainees_.size(); ++p) {
    if (takes_part(trainees_[p])) trainees_[p].learner->set_gradients(total.gradients.at(p));
  }
  metrics_.sum("seconds_exchange", lap());
}

void UpdatePath::apply() {
  clock_.env_steps += spec_.plan.steps_per_update();
  const Clock paced = paced_clock();
  metrics_.merge(std::exchange(called_back_, {}));
  for (Trainee& trainee : trainees_) {
    if (takes_part(trainee)) trainee.learner->before_apply(paced);
  }
  for (Trainee& trainee : trainees_) {
    if (!takes_part(trainee)) continue;
    try {
      trainee.learner->apply(paced, trainee.metrics);
    } catch (const Error& error) {
      fail_update(clock_.updates + 1, trainee.spec, error);
    }
    if (trainee.learner->unsettled() > trainee.unsettled.size())
      trainee.unsettled.push_back(clock_.updates + 1);
    const std::span<const float> errors = trainee.learner->errors();
    trainee.errors.insert(trainee.errors.end(), errors.begin(), errors.end());
    if (trainee.published.rows() > 0) trainee.published = {};
    if (trainee.learner->had_enough()) trainee.minibatches = next_ + 1;
  }
  minibatches_ = std::ranges::max_element(trainees_, {}, &Trainee::minibatches)->minibatches;
  ++next_;
  ++clock_.updates;
  const auto is_full = [](const Trainee& one) { return one.unsettled.size() == ParameterStore::most_kept; };
  if (std::ranges::any_of(trainees_, is_full)) settle();
  metrics_.sum("seconds_apply", lap());
}

void UpdatePath::settle() {
  for (Trainee& trainee : trainees_) {
    if (trainee.unsettled.empty()) continue;
    const Stopwatch waiting;
    for (const int64_t update : std::exchange(trainee.unsettled, {})) {
      try {
        trainee.learner->settle(trainee.metrics);
      } catch (const Error& error) {
        fail_update(update, trainee.spec, error);
      }
    }
    const double seconds = waiting.seconds();
    metrics_.sum("seconds_apply", seconds);
    settling_ += seconds;
  }
}

Feedback UpdatePath::finish() {
  Feedback feedback{
      .clock = clock_, .errors = std::vector<Batch>(trainees_.size()), .generation = draw_.generation};
  for (size_t p = 0; p < trainees_.size(); ++p) {
    Trainee& trainee = trainees_[p];
    if (!trainee.counted_early) count_observations(p);
    if (keeps_frames(p)) feedback.keeps_frames.push_back(p);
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
  if (version_.publication == 0) lap();
  return weights();
}

Batch UpdatePath::acting_weights(Trainee& trainee) {
  if (trainee.published.rows() == 0) {
    trainee.published = finite_parameters(*trainee.learner, trainee.spec, trainee.spec.model.acting_size(),
                                          checked_when_published);
  }
  return policy_weights(trainee.published, trainee.filter);
}

/// Only the first learner publishes, so the others take the same snapshots as their next draw begins.
void UpdatePath::follow_with_league() {
  if (league_) league_->follow(clock_, [this] { return acting_weights(trainees_[league_policy_]); });
}

Weights UpdatePath::weights() {
  Weights weights{.version = version_, .clock = clock_, .policies = {}};
  for (const Trainee& trainee : trainees_) {
    if (trainee.published.rows() == 0) trainee.learner->before_parameters(trainee.spec.model.acting_size());
  }
  settle();
  for (Trainee& trainee : trainees_) weights.policies.push_back(acting_weights(trainee));
  follow_with_league();
  if (league_) weights.policies[league_policy_].add_section("opponent", league_->draw(clock_));
  return weights;
}

Weights UpdatePath::whole_weights() const {
  Weights weights{.version = version_, .clock = clock_, .policies = {}};
  for (const Trainee& trainee : trainees_) trainee.learner->before_parameters(trainee.spec.model.size());
  for (size_t p = 0; p < trainees_.size(); ++p) {
    const Trainee& trainee = trainees_[p];
    Batch& own = weights.policies.emplace_back(policy_weights(
        finite_parameters(*trainee.learner, trainee.spec, trainee.spec.model.size()), trainee.filter));
    if (const auto unit = trainee.learner->reward_unit(); unit && !gives_scaled_values(spec_, p))
      own.add(unit_name, Array::scalar(*unit));
  }
  return weights;
}

Metrics UpdatePath::take_metrics() {
  settle();
  Metrics all;
  for (size_t p = 0; p < trainees_.size(); ++p)
    all.merge(std::exchange(trainees_[p].metrics, {}), spec_.metric_prefix(p));
  all.merge(std::exchange(metrics_, {}));
  return all;
}

LearnerState UpdatePath::state() const {
  LearnerState state{.clock = clock_, .weights = pack_weights(spec_, whole_weights()), .optimiser = {}};
  for (const Trainee& trainee : trainees_) {
    state.optimiser.add_section(trainee.spec.name, trainee.learner->state());
    state.optimiser.add_section(trainee.spec.name + "/filter", trainee.normaliser.pools());
  }
  if (league_) state.optimiser.add_section(trainees_[league_policy_].spec.name + "/league", league_->state());
  return state;
}

void UpdatePath::restore(const LearnerState& state) {
  clock_ = state.clock;
  load(unpack_weights(spec_, state).policies);
  for (Trainee& trainee : trainees_) {
    const Batch own = state.optimiser.section(trainee.spec.name);
    trainee.learner->restore(own);
    if (const Batch pools = own.section("filter"); !pools.empty())
      trainee.set_normaliser(Normaliser(trainee.normaliser.moments(), pools));
  }
  if (league_) league_->restore(state.optimiser.section(trainees_[league_policy_].spec.name + "/league"));
}

}  // namespace troupe
