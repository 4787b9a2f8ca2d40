#include "core/learner/optimising_learner.hpp"

#include <cmath>

#include "core/support/json.hpp"

namespace troupe {
namespace {

using Range = ParameterStore::Range;

int64_t saved_count(const Batch& state, const char* name) {
  const auto count = state[name].value<int64_t>();
  if (count < 0 || count >= count_limit)
    fail("the optimiser's {} is {}, which is no count", in_quotes(name), count);
  return count;
}

bool holds(Range range, size_t offset) {
  return offset >= range.begin && offset < range.end;
}

void extend(std::vector<Range>& ranges, const TensorSpec& tensor) {
  if (ranges.empty() || ranges.back().end != tensor.offset) ranges.push_back({tensor.offset, 0});
  ranges.back().end = tensor.offset + tensor.size;
}

Range range_of(const ModelSpec& model, const std::string& part) {
  if (const NetworkSpec* network = model.find_network(part))
    return {network->offset, network->offset + network->size};
  if (part == TrunkSpec::name) return {};
  if (part == ModelSpec::policy_encoder_part)
    return model.has_critic_encoder() ? range_of(model, ModelSpec::encoder_part) : Range();
  if (const bool of_critics = part == ModelSpec::critic_encoder_part;
      of_critics || part == ModelSpec::encoder_part) {
    const std::vector<std::string> names = of_critics ? model.critic_networks() : model.encoder_networks();
    if (names.empty()) return {};
    return {range_of(model, names.front()).begin, range_of(model, names.back()).end};
  }
  const TensorSpec& tensor = model.tensor(part);
  return {tensor.offset, tensor.offset + tensor.size};
}

/// Which group a tensor is in.
std::optional<size_t> owner_of(const TensorSpec& tensor, const ModelSpec& model,
                               std::span<const ParameterGroup> groups) {
  std::optional<size_t> named, rest;
  for (size_t g = 0; g < groups.size(); ++g) {
    const auto names_it = [&](const std::string& part) {
      return holds(range_of(model, part), tensor.offset);
    };
    if (!groups[g].parts.empty() && std::ranges::count_if(groups[g].parts, names_it) == 0) continue;
    if (std::exchange(groups[g].parts.empty() ? rest : named, g))
      fail("the tensor {} is in two parameter groups", in_quotes(tensor.name));
  }
  return named ? named : rest;
}

}  // namespace

OptimisingLearner::OptimisingLearner(const LearnerContext& context, std::span<const ParameterGroup> groups)
    : spec_(context.spec), encoder_(context.encoder), shard_(context.shard), rng_(context.rng) {
  if (groups.empty()) fail("an algorithm needs a parameter group, or nothing is trained");
  for (const ParameterGroup& group : groups) {
    if (group.period < 1 || (group.targets && group.targets->period < 1))
      fail("the periods of the parameter group {} must be 1 or more", in_quotes(group.name));
    groups_.push_back({group, {}});
  }
  for (const TensorSpec& tensor : spec_.model.tensors()) {
    const std::optional<size_t> owner = owner_of(tensor, spec_.model, groups);
    if (!owner) continue;
    Group& group = groups_[*owner];
    extend(group.ranges, tensor);
    if (tensor.rows != RowRule::usual)
      (tensor.rows == RowRule::unit ? group.unit : group.sparse)
          .push_back({tensor.offset, tensor.shape[0], tensor.shape[1]});
    if (tensor.rows == RowRule::sparse) continue;
    extend(tensor.is_buffer ? group.assigned : group.trained, tensor);
    if (group.optimiser.weight_decay > 0 && !tensor.is_buffer && tensor.shape.size() > 1)
      extend(group.decayed, tensor);
  }
}

void OptimisingLearner::optimise(ParameterStore& store, std::vector<std::string> metrics,
                                 bool reads_results) {
  store_ = &store;
  metrics_ = std::move(metrics);
  results_.resize(store.size(Buffer::results));
  may_keep_ = !reads_results && OptimisingLearner::errors().empty();
}

bool OptimisingLearner::has_targets(std::optional<size_t> offset) const {
  return std::ranges::any_of(groups_, [&](const Group& group) {
    return group.targets &&
           std::ranges::any_of(group.ranges, [&](Range range) { return !offset || holds(range, *offset); });
  });
}

std::span<const Range> OptimisingLearner::resting() {
  resting_.clear();
  for (const Group& group : groups_) {
    if (steps_ % group.period != 0) resting_.insert(resting_.end(), group.ranges.begin(), group.ranges.end());
  }
  return resting_;
}

std::vector<Range> OptimisingLearner::periodic() const {
  std::vector<Range> ranges;
  for (const Group& group : groups_) {
    if (group.period > 1) ranges.insert(ranges.end(), group.ranges.begin(), group.ranges.end());
  }
  return ranges;
}

bool OptimisingLearner::all_rest() const {
  return std::ranges::all_of(
      groups_, [&](const Group& group) { return group.period == 1 || steps_ % group.period != 0; });
}

void OptimisingLearner::set_parameters(std::span<const float> parameters) {
  store_->write(Buffer::weights, parameters);
  if (has_targets()) store_->write(Buffer::targets, parameters);
}

void OptimisingLearner::before_take_gradients() {
  for (const Buffer buffer : {Buffer::gradient, Buffer::results})
    store_->request(buffer, store_->size(buffer));
}

Batch OptimisingLearner::take_gradients() {
  const size_t size = store_->size(Buffer::gradient);
  Array both(DType::f32, {size + results_.size()});
  store_->read_outcome(both.edit<float>());
  for (const auto& [begin, end] : resting())
    std::ranges::fill(both.edit<float>().subspan(begin, end - begin), 0);
  Batch gradients;
  gradients.add("gradient", both.part(0, DType::f32, {size}));
  gradients.add("results", both.part(size * sizeof(float), DType::f32, {results_.size()}));
  return gradients;
}

void OptimisingLearner::set_gradients(const Batch& gradients) {
  write(Buffer::gradient, gradients, "gradient");
  write(Buffer::results, gradients, "results");
  if (store_->on_device()) given_ = gradients;
}

void OptimisingLearner::before_apply(const Clock& clock) {
  due_.clear();
  for (const Group& group : groups_) {
    if (steps_ % group.period != 0) continue;
    const OptimiserOptions& optimiser = group.optimiser;
    const double rate = rate_of(group, clock);
    due_.push_back({group.trained,
                    {rate, optimiser.adam_epsilon, steps_ / group.period + 1, optimiser.adam_beta1,
                     optimiser.adam_beta2},
                    static_cast<float>(optimiser.max_gradient_norm),
                    group.decayed,
                    static_cast<float>(std::min(rate * optimiser.weight_decay, 1.0)),
                    group.assigned,
                    group.unit,
                    group.sparse});
  }
  store_->step_groups(due_);
  all_rested_ = all_rest();
  ++steps_;
  move_targets(clock);
  is_kept_ = given_.empty() && may_keep_ && store_->keep_results();
  if (given_.empty() && !is_kept_) store_->request(Buffer::results, results_.size());
  stepped_ = true;
}

void OptimisingLearner::apply(const Clock& clock, Metrics& metrics) {
  if (!stepped_) before_apply(clock);
  stepped_ = false;
  const Circumstances now{reward_unit().value_or(1), all_rested_};
  if (is_kept_) {
    kept_.push_back(now);
  } else {
    take_results();
    log_results(now, metrics);
  }
  metrics.mean("learning_rate", rate_of(groups_[0], clock));
  for (const Group& group : groups_) {
    if (!group.name.empty()) metrics.mean("learning_rate/" + group.name, rate_of(group, clock));
  }
}

void OptimisingLearner::settle(Metrics& metrics) {
  const Circumstances then = kept_.at(0);
  kept_.pop_front();
  store_->read_kept(results_);
  log_results(then, metrics);
}

void OptimisingLearner::log_results(const Circumstances& then, Metrics& metrics) const {
  const auto log = [&](std::string_view name, float value) {
    if (!std::isfinite(value)) {
      fail("{} is {}; look for huge rewards or observations, or lower algorithm.learning_rate", name,
           std::isnan(value) ? NAN : value);
    }
    const bool is_a_value = name == "q_mean" || name == "td_error" || name == "advantage_scale";
    metrics.mean(name, is_a_value ? value * then.unit : value);
  };
  for (size_t i = 0; i < metrics_.size(); ++i) {
    if (!then.all_rested || paused_.empty() || !paused_[i]) log(metrics_[i], results_[i]);
  }
  log("gradient_norm", results_.back());
  if (!kernels::all_finite(errors())) log("a priority", NAN);
}

double OptimisingLearner::rate_of(const Group& group, const Clock& clock) const {
  return group.optimiser.learning_rate.at(clock.env_steps) * group.rate_share.at(clock.env_steps) *
         (group.follows_kl ? rate_share_ : 1);
}

double OptimisingLearner::result(std::string_view metric) const {
  const auto found = std::ranges::find(metrics_, metric);
  if (found == metrics_.end()) fail("the algorithm's loss does not report {}", in_quotes(metric));
  return results_[static_cast<size_t>(found - metrics_.begin())];
}

void OptimisingLearner::take_results() {
  if (given_.empty()) return store_->read(Buffer::results, results_);
  const Batch given = std::exchange(given_, {});
  std::ranges::copy(given.view<float>("results"), results_.begin());
  float squares = 0;
  const auto add = [&](Range range) {
    const auto part = given.view<float>("gradient").subspan(range.begin, range.end - range.begin);
    squares += kernels::dot(part, part);
  };
  for (const ParameterStore::GroupStep& group : due_) {
    std::ranges::for_each(group.ranges, add);
    std::ranges::for_each(group.sparse, add, &ParameterStore::Table::range);
  }
  results_.back() = std::sqrt(squares);
}

std::span<const float> OptimisingLearner::errors() const {
  return std::span(results_).first(results_.size() - 1).subspan(metrics_.size());
}

Array OptimisingLearner::parameters(size_t count) const {
  constexpr size_t most_copies = 4;
  const bool has_tables =
      std::ranges::any_of(groups_, [](const Group& group) { return !group.sparse.empty(); });
  if (has_tables && count == spec_.model.acting_size()) {
    auto spare = std::ranges::find_if(copies_, [](const Copy& copy) { return !copy.values.shared(); });
    if (spare == copies_.end()) {
      if (copies_.size() == most_copies) copies_.erase(copies_.begin());
      spare = copies_.insert(copies_.end(), {Array(DType::f32, {count})});
    }
    spare->version = store_->refresh_copy(spare->values.edit<float>(), spare->version);
    return spare->values;
  }
  Array values(DType::f32, {count});
  store_->read(Buffer::weights, values.edit<float>());
  return values;
}

Batch OptimisingLearner::state() const {
  Batch state;
  state.add("steps", Array::scalar(steps_));
  state.add("rng", Array::of(rng_.state()));
  state.add("first_moment", read(Buffer::first_moment));
  state.add("second_moment", read(Buffer::second_moment));
  if (has_targets()) {
    state.add("targets", read(Buffer::targets));
    state.add("targets_moved_at", Array::scalar(targets_moved_at_));
  }
  return state;
}

void OptimisingLearner::restore(const Batch& state) {
  steps_ = saved_count(state, "steps");
  rng_ = Rng::from_state(state.view<uint64_t>("rng"));
  write(Buffer::first_moment, state, "first_moment");
  write(Buffer::second_moment, state, "second_moment");
  // An algorithm that has gained target networks starts them from the weights.
  if (has_targets() && state.find("targets")) {
    write(Buffer::targets, state, "targets");
    targets_moved_at_ = saved_count(state, "targets_moved_at");
  }
}

Array OptimisingLearner::read(Buffer buffer) const {
  Array values(DType::f32, {store_->size(buffer)});
  store_->read(buffer, values.edit<float>());
  return values;
}

void OptimisingLearner::write(Buffer buffer, const Batch& from, const char* name) {
  const auto values = from.view<float>(name);
  if (values.size() != store_->size(buffer))
    fail("{} has {} numbers where the model needs {}", in_quotes(name), values.size(), store_->size(buffer));
  store_->write(buffer, values);
}

void OptimisingLearner::move_targets(const Clock& clock) {
  for (const Group& group : groups_) {
    if (!group.targets) continue;
    // Several periods can pass between two updates. Each counts, so the pace does not depend on how the steps
    // were grouped into fragments.
    const auto [period, tau] = *group.targets;
    const int64_t periods = clock.env_steps / period - targets_moved_at_ / period;
    if (periods > 0) store_->move_targets(group.ranges, static_cast<float>(1 - std::pow(1 - tau, periods)));
  }
  targets_moved_at_ = std::max(targets_moved_at_, clock.env_steps);
}

}  // namespace troupe
