#include "core/learner/graph_algorithm.hpp"

#include "core/learner/graph_learner.hpp"
#include "core/learner/graph_policy.hpp"

namespace troupe {

std::unique_ptr<Policy> GraphAlgorithm::make_policy(const PolicyContext& context) const {
  return make_graph_policy(context, {.act = std::bind_front(&GraphAlgorithm::act, this),
                                     .explain = std::bind_front(&GraphAlgorithm::explain, this),
                                     .log = std::bind_front(&GraphAlgorithm::log_acting, this)});
}

std::unique_ptr<Learner> GraphAlgorithm::make_learner(const LearnerContext& context) const {
  return make_graph_learner(context, *this, training());
}

DataPlan plan_of_rounds(const Config& config, size_t fragment_steps) {
  DataPlan plan;
  plan.fragment_steps = fragment_steps;
  plan.synchronous = !config.workers.sample_async;
  // A synchronous round is one batch, however many workers took part in it.
  if (!plan.synchronous)
    plan.batch_steps = static_cast<int64_t>(config.total_workers() * config.workers.envs * fragment_steps);
  return plan;
}

Value importance_weight(Graph& g, const ReplayPlan& replay) {
  return replay.prioritized() ? g.column(column::weight) : g.constant(1);
}

void set_replay_defaults(Defaults& defaults, const Recurrence& recurrence) {
  const Task& task = defaults.task;
  const auto most = std::min<size_t>(
      1'000'000,
      1'000'000'000 / std::max<size_t>(task.step_bytes + recurrence.state_size() * sizeof(float), 1));
  const auto steps = static_cast<size_t>(task.env_steps.value_or(INT64_MAX));
  defaults.set_anew("replay.capacity", std::max(std::min(steps, most), ReplayPlan().capacity));
}

void set_update_ratio_for_many_copies(Defaults& d) {
  constexpr int64_t most_updates = 500'000;
  if (!d.task.has_many_copies() || d.ends_before(4 * most_updates)) return;
  const auto steps = static_cast<double>(d.task.env_steps.value_or(INT64_MAX));
  d.set_anew("algorithm.updates_per_step",
             std::max(most_updates / steps, 8 / static_cast<double>(d.task.batched_copies)));
}

void set_image_defaults(Defaults& defaults) {
  defaults.set("model.activation", "'relu'");
  defaults.set("model.hidden", defaults.task.has_pictures() ? "[512]" : "[128]");
}

void Recurrence::declare(Options& o, size_t& sequence_length) {
  o.add("model.lstm", &lstm, "The units of an LSTM after the hidden layers; 0 for none.")
      .fixed()
      .within(0, 16384);
  o.add("model.gru", &gru, "The same for a GRU, in its place.").fixed().within(0, 16384);
  require_for(o.add("model.sequence_length", &sequence_length,
                    "The length of truncated backpropagation through time.")
                  .within(1, 10'000));
}

void Recurrence::declare(Options& o, ReplayPlan& replay) {
  declare(o, replay.sequence_length);
  require_for(o.add("model.burn_in", &replay.burn_in,
                    "Steps before each replayed sequence that only bring its state up to date.")
                  .within(0, 10'000));
}

void Recurrence::suit_data_set(Defaults& d) const {
  if (!active()) return;
  d.set("model.sequence_length", 32);
  d.set("model.burn_in", 16);
  d.set("algorithm.n_step", 1);
}

void Recurrence::require_for(Option& option) const {
  option.only_with("model.lstm or model.gru above 0", [this] { return active(); });
}

void declare_epochs(Options& o, size_t& epochs, size_t& minibatch_size) {
  o.add("algorithm.epochs", &epochs, "Passes over each batch.").within(1, 1000);
  o.add("algorithm.minibatch_size", &minibatch_size,
        "A batch is split evenly into updates of at most this many steps; with a recurrent model, of about "
        "this many.")
      .within(1, 1e9);
}

void declare_reward_normalisation(Options& options, bool& normalize) {
  options.add(
      "algorithm.normalize_rewards", &normalize,
      "Learn from rewards divided by the root mean square of those that are not 0, with outliers clipped. "
      "Returns and Q values are still shown in the environment's units.");
}

void set_reward_normalisation_defaults(Defaults& d) {
  constexpr std::array amounts{"model.value_min", "model.value_max", "algorithm.huber_delta",
                               "algorithm.target_gap"};
  if (d.since(3) && std::ranges::none_of(amounts, [&](const char* key) { return d.given(key); }))
    d.set("algorithm.normalize_rewards", true);
}

void declare_squash(Options& options, bool& squash) {
  options
      .add("model.squash", &squash,
           "The greedy continuous action is tanh of the policy's output, and otherwise that output clipped. "
           "`from` sets it, so that a policy acts the same under another algorithm.")
      .gives_weights_meaning();
}

}  // namespace troupe
