#include "actors/coordinator/advice.hpp"

namespace troupe {
namespace {

/// For each environment.
constexpr int64_t patience_steps = 5000;
/// A shorter run is only a trial.
constexpr int64_t least_steps = 1000;

}  // namespace

void Advice::consider(const Tally& tally, bool run_is_over) {
  const Config& config = spec_.config();
  if (given_ || !spec_.plan.samples() || tally.env_steps < least_steps) return;
  if (!run_is_over &&
      tally.env_steps < patience_steps * static_cast<int64_t>(config.total_workers() * config.workers.envs))
    return;
  given_ = true;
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
