#include "core/run/advice.hpp"

namespace troupe {
namespace {

/// For each environment.
constexpr int64_t patience_steps = 5000;
/// A shorter run is only a trial.
constexpr int64_t least_steps = 1000;

}  // namespace

Advice::Advice(const RunSpec& spec, const Tally& tally, Log log)
    : spec_(spec),
      tally_(tally),
      log_(std::move(log)),
      untrained_(tally.env_steps == 0 && spec.origin_of(0).first.empty()),
      reported_at_(tally.env_steps),
      largest_rewards_(spec.policies.size()) {}

void Advice::on_episodes(double window_return) {
  if (tally_.window.size() < std::min<size_t>(10, spec_.config().stop.window)) return;
  if (std::isnan(first_return_)) first_return_ = window_return;
  return_ = window_return;
  peak_return_ = std::max(peak_return_, window_return);
}

void Advice::on_report(const Report& report) {
  look_for_gaps(false);
  look_for_drops(report);
  look_at_processes(report);
  for (size_t p = 0; p < spec_.policies.size(); ++p) diagnose(report, p);
  reported_at_ = tally_.env_steps;
}

bool Advice::stalled() const {
  if (spec_.league) return false;
  if (untrained_)
    return return_ - first_return_ <= 0.1 * std::max(std::abs(first_return_), peak_return_ - first_return_);
  return peak_return_ - return_ > 0.5 * std::abs(peak_return_);
}

bool Advice::lasted(const std::string& sign, bool shows, int64_t steps) {
  Streak& streak = streaks_[sign];
  if (!shows) streak.reports = 0;
  if (!shows || streak.told) return false;
  if (streak.reports++ == 0) streak.since = reported_at_;
  return streak.told = streak.reports >= 2 && tally_.env_steps - streak.since >= steps;
}

void Advice::diagnose(const Report& report, size_t index) {
  const Config& config = spec_.config();
  const AgentSpec& agent = spec_.policies[index].agent;
  const std::string prefix = spec_.metric_prefix(index);
  const auto metric = [&](const char* name) { return report[prefix + name]; };
  // One report is enough for these, and none that follows need have them.
  const auto tell_once = [&](const char* name, const std::string& text) {
    if (!std::isnan(metric(name)) && !std::exchange(streaks_[prefix + name].told, true))
      log_(Severity::warning, text);
  };
  const std::string whose = prefix.empty() ? "" : " of " + in_quotes(spec_.policies[index].name);
  tell_once(
      "observation_outlier",
      fmt::format("an observation{} had an outlier of {:.3g} at index {}; the model saw it clipped, and the "
                  "normaliser leaves it out",
                  whose, metric("observation_outlier"), metric("observation_outlier_index")));
  tell_once("reward_outlier",
            fmt::format(
                "a reward{} was an outlier, of size {:.3g}; it is clipped for learning, unless such rewards "
                "keep coming or you set algorithm.normalize_rewards = false",
                whose, metric("reward_outlier")));
  // A report with no update in it says nothing either way.
  if (std::isnan(metric("gradient_norm"))) return;
  const auto warn_if = [&](const char* name, bool shows, int64_t steps, std::string_view text) {
    if (lasted(prefix + name, shows, steps))
      log_(Severity::warning, fmt::format("{}{} is {:.3g}: {}", prefix, name, metric(name), text));
  };
  const auto has = [&](const char* key) { return config.options().find(key) != nullptr; };
  const int64_t a_while = spec_.plan.replay ? 10'000 : 30'000;

  warn_if("kl", metric("kl") > 0.3, 0,
          has("algorithm.target_kl")
              ? "the KL divergence has exploded; lower algorithm.learning_rate, or set algorithm.target_kl"
              : "the KL divergence has exploded; lower algorithm.learning_rate");

  // A standard deviation of a fiftieth of the half-range has an entropy of -2.5.
  const double little = agent.action.total_choices() > 0 ? 0.02 : 0;
  warn_if("entropy",
          has("algorithm.entropy_weight") && stalled() &&
              metric("entropy") < little - 2.5 * static_cast<double>(agent.action.continuous_size()),
          a_while,
          "the entropy has collapsed before the task was learnt; raise algorithm.entropy_weight, or lower "
          "algorithm.learning_rate");

  // Once every episode is alike there is nothing to explain, and then the loss is small.
  warn_if(
      "explained_variance", metric("explained_variance") < 0.05 && metric("value_loss") > 0.2, 3 * a_while,
      "the critic explains nothing of the returns; raise algorithm.value_weight or "
      "algorithm.critic_learning_rate, or set model.normalize_observations and algorithm.normalize_rewards");

  warn_if(
      "actions_at_bounds", metric("actions_at_bounds") > 0.9 && stalled(), a_while,
      "the actions are stuck at their bounds; lower algorithm.learning_rate or model.initial_log_std, or set "
      "model.normalize_observations");

  warn_if("targets_clipped", metric("targets_clipped") > 0.05, 0,
          "that share of the returns lies beyond the atoms; widen model.value_min and model.value_max");

  if (const auto& replay = spec_.plan_of(index).replay) {
    double& largest = largest_rewards_[index];
    largest = std::fmax(largest, metric("reward_magnitude_max"));
    const double unit = std::isnan(metric("reward_unit")) ? 1 : metric("reward_unit");
    const double bonus = std::fmax(unit * metric("temperature") * std::abs(metric("entropy")), 0);
    const double horizon = 1 / (1 - std::pow(replay->gamma, replay->n_step));
    const double most = (largest + bonus) * horizon;
    warn_if("q_mean", std::abs(metric("q_mean")) > 2 * most + 10 * unit, 0,
            fmt::format("the Q values are past any possible return, which is about {:.3g}; lower "
                        "algorithm.learning_rate or algorithm.target_tau, or set model.layer_norm",
                        most));
  }
}

void Advice::look_at_processes(const Report& report) {
  const auto tell_once = [&](const char* name, std::string_view text) {
    if (!std::isnan(report[name]) && !std::exchange(streaks_[name].told, true))
      log_(Severity::warning, fmt::format("{} {}", spec_.config().env.id, text));
  };
  tell_once("env_processes_refused",
            "could not be made in several processes at once, so a worker has only one");
  tell_once("env_shares_state",
            "has changed something that its copies share, such as a global generator or a variable of its "
            "class, so this run may not repeat on another number of cores; set env.copies_share = \"state\", "
            "or \"nothing\" if that is only a cache or a log");
}

void Advice::look_for_drops(const Report& report) {
  // It is said again each time that the share which is learnt from halves.
  const double unlearnt = report["env_steps_dropped_full"];
  if (const double learnt = report["env_steps"] / (report["env_steps"] + unlearnt);
      learnt < learnt_share_told_) {
    learnt_share_told_ = learnt / 2;
    log_(
        Severity::warning,
        fmt::format(
            "{:.0f}% of the drivers' steps were dropped, since they come faster than the learner takes them; "
            "{}lower the updates for each step, or step less often",
            100 * (1 - learnt), spec_.config().nodes.clustered() ? "" : "set env.when_full = \"wait\", "));
  }
  const double stale = report["credit_dropped_stale"];
  const double share = stale / (stale + report["credit_accepted"]);
  if (!lasted("stale", stale >= 100 && share > 0.1, 0)) return;
  log_(Severity::warning,
       fmt::format("{:.0f}% of the fragments were dropped for their age; raise algorithm.max_policy_lag or "
                   "algorithm.batch_steps, or use fewer workers with more environments",
                   100 * share));
}

void Advice::look_for_gaps(bool run_is_over) {
  const Tally& tally = tally_;
  const Config& config = spec_.config();
  if (gaps_told_ || !spec_.plan.samples() || tally.env_steps < least_steps) return;
  if (!run_is_over &&
      tally.env_steps < patience_steps * static_cast<int64_t>(config.total_workers() * config.workers.envs))
    return;
  gaps_told_ = true;
  const EnvSpec& env = spec_.env;
  if (tally.episodes == 0 && env.time_limit == 0 && env.notes.own_time_limit == 0 &&
      !config.env.is_external()) {
    log_(Severity::warning,
         fmt::format(
             "no episode has ended in {} steps, so there is no return to report; watch reward_per_step, or "
             "set env.time_limit",
             with_commas(tally.env_steps)));
  }
  for (const std::string& name : env.notes.info_metrics) {
    if (tally.latest.contains("info/" + name)) continue;
    log_(Severity::warning, fmt::format("env.info_metrics names {}, which no info has had in {} steps",
                                        in_quotes(name), with_commas(tally.env_steps)));
  }
}

}  // namespace troupe
