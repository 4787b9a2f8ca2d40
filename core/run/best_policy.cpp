#include "core/run/best_policy.hpp"

#include "core/checkpoint/checkpoint_store.hpp"
#include "core/envs/spec_json.hpp"
#include "core/spec/torch_encoder.hpp"

namespace troupe {
namespace {

constexpr const char* without_improvement = "evaluations_without_improvement";

const char* measure_of(const Config& config) {
  return config.evaluation.enabled ? "evaluation_return" : "episode_return";
}

bool agree_on(const Config& one, const Config& other, std::initializer_list<const char*> prefixes) {
  return std::ranges::all_of(one.options(), [&](const Option& option) {
    const Option* theirs = other.options().find(option.key);
    return !theirs || theirs->text() == option.text() ||
           std::ranges::none_of(prefixes, [&](const char* prefix) { return option.key.starts_with(prefix); });
  });
}

}  // namespace

bool have_same_task(const Config& one, const Config& other) {
  return agree_on(one, other,
                  {"env.id", "env.args", "env.wrappers", "env.atari", "env.time_limit", "env.schedule",
                   "env.revision", "evaluation.env"});
}

bool BestPolicy::is_comparable(const RunSpec& spec, const Config& config, const Tally& saved) {
  const Config& own = spec.config();
  bool has_scores = false;
  for (size_t p = 0; p < spec.policies.size(); ++p)
    has_scores = has_scores || saved.latest.contains(spec.metric_prefix(p) + measure_of(own));
  return has_scores && have_same_task(own, config) &&
         (own.evaluation.enabled
              ? agree_on(own, config, {"evaluation.episodes", "evaluation.max_episode_steps"})
              : agree_on(own, config, {"stop.window"}));
}

void BestPolicy::Record::add(double mean, double episodes, double most) {
  window.emplace_back(mean, episodes);
  in_window += episodes;
  until_due -= episodes;
  for (; in_window - window.front().second >= most; window.pop_front()) in_window -= window.front().second;
}

double BestPolicy::Record::window_return() const {
  double total = 0;
  for (const auto& [mean, episodes] : window) total += mean * episodes;
  return total / in_window;
}

BestPolicy::BestPolicy(const RunSpec& spec, Tally& tally, const std::optional<Checkpoint>& saved)
    : spec_(spec), tally_(tally), measure_(measure_of(spec.config())) {
  for (size_t p = 0; p < spec.policies.size(); ++p) {
    if (!spec.policies[p].frozen) records_.push_back({p});
  }
  for (const Episode& episode : spec.policies.size() == 1 ? tally.window : std::vector<Episode>())
    records_[0].add(episode.total_return, 1, static_cast<double>(spec.config().stop.window));
  if (!saved) return;
  const auto number = [&](const std::string& name) -> std::optional<double> {
    const auto found = saved->tally.latest.find(name);
    return found == saved->tally.latest.end() ? std::nullopt : std::optional(found->second);
  };
  for (Record& record : records_) {
    record.best = number(metric(record, measure_));
    if (!record.best) continue;
    record.weights = saved->learner.weights.section(spec.policies[record.policy].name);
    record.clock = saved->learner.clock;
    if (const auto steps = number(metric(record, "best_env_steps")))
      record.clock.env_steps = static_cast<int64_t>(std::clamp(*steps, 0.0, 1e18));
  }
  best_evaluation_ = number("evaluation_return");
  if (const auto count = tally.latest.find(without_improvement);
      count != tally.latest.end() && saved->tally.env_steps < tally.env_steps)
    without_improvement_ = static_cast<int64_t>(std::clamp(count->second, 0.0, 1e15));
}

std::string BestPolicy::metric(const Record& record, const char* name) const {
  return spec_.metric_prefix(record.policy) + name;
}

void BestPolicy::on_evaluated(const Weights& weights, const Metrics& evaluation) {
  if (const double total = evaluation[measure_]; std::isfinite(total))
    best_evaluation_ = std::max(best_evaluation_.value_or(total), total);
  const Batch packed = pack_weights(spec_, weights);
  std::vector<Score> scores;
  scores.reserve(records_.size());
  for (Record& record : records_)
    scores.push_back({record, evaluation[metric(record, measure_)], packed, weights.clock});
  without_improvement_ = note(std::move(scores)) ? 0 : without_improvement_ + 1;
  if (spec_.config().stop.no_improvement)
    tally_.latest[without_improvement] = static_cast<double>(without_improvement_);
}

bool BestPolicy::wants_candidate() const {
  return !spec_.config().evaluation.enabled &&
         std::ranges::any_of(records_, [](const Record& record) { return !record.candidate; });
}

void BestPolicy::on_candidate(const Weights& weights) {
  for (Record& record : records_) {
    if (record.candidate) continue;
    record.candidate = weights;
    record.until_due = static_cast<double>(spec_.config().stop.window) / 2;
  }
}

void BestPolicy::on_episodes(const Receipt& receipt) {
  const auto most = static_cast<double>(spec_.config().stop.window);
  std::vector<Score> scores;
  for (Record& record : records_) {
    if (spec_.policies.size() == 1) {
      for (const Episode& episode : receipt.episodes) record.add(episode.total_return, 1, most);
    } else {
      const auto& entries = receipt.metrics.entries();
      const auto own = std::ranges::find(entries, metric(record, "episode_return"), &Metrics::Entry::name);
      if (own != entries.end() && own->weight > 0) record.add(own->value(), own->weight, most);
    }
    if (!record.candidate || record.until_due > 0 || record.in_window < most) continue;
    scores.push_back(
        {record, record.window_return(), pack_weights(spec_, *record.candidate), record.candidate->clock});
    record.candidate.reset();
  }
  note(std::move(scores));
}

void BestPolicy::on_last(const LearnerState& last) {
  if (spec_.config().evaluation.enabled) return;
  std::vector<Score> scores;
  for (Record& record : records_) {
    // A few lucky episodes must not outdo a whole window's.
    if (!record.best || record.in_window >= static_cast<double>(spec_.config().stop.window))
      scores.push_back({record, record.window_return(), last.weights, last.clock});
  }
  note(std::move(scores));
  const auto is_scored = [](const Record& record) { return record.best.has_value(); };
  newest_ = last.weights;
  unsaved_ =
      unsaved_ || (std::ranges::any_of(records_, is_scored) && !std::ranges::all_of(records_, is_scored));
}

/// A return says nothing of a policy's strength where its opponents learn too: in a league, and where the
/// policies gain only what each other lose.
bool BestPolicy::newest_is_best() const {
  const auto is_opposed = [&](const Record& record) {
    return sums_.high - sums_.low < 0.25 * (record.seen.high - record.seen.low);
  };
  return spec_.league || (records_.size() > 1 && !spec_.config().env.is_external() &&
                          std::ranges::any_of(records_, is_opposed));
}

bool BestPolicy::note(std::vector<Score> scores) {
  double sum = 0;
  for (const Score& score : scores) {
    sum += score.value;
    if (std::isfinite(score.value)) score.record.seen.add(score.record.last = score.value);
  }
  if (scores.size() == records_.size() && std::isfinite(sum)) sums_.add(sum);
  bool improved = false;
  for (auto& [record, value, weights, clock] : scores) {
    if (!std::isfinite(value) || (record.best && value <= *record.best && !newest_is_best())) continue;
    record.best = value;
    record.clock = clock;
    record.weights = weights.section(spec_.policies[record.policy].name);
    newest_ = std::move(weights);
    improved = unsaved_ = true;
  }
  return improved;
}

std::optional<Checkpoint> BestPolicy::take_unsaved() {
  if (!std::exchange(unsaved_, false)) return std::nullopt;
  Checkpoint kept;
  kept.config = spec_.config().to_toml();
  kept.spaces = env_spec_to_json(spec_.env);
  kept.encoders = encoder_files(spec_.config().model.encoders);
  Clock& clock = kept.learner.clock;
  for (size_t p = 0; p < spec_.policies.size(); ++p) {
    const std::string& name = spec_.policies[p].name;
    const auto record = std::ranges::find(records_, p, &Record::policy);
    const std::optional<double> best = record == records_.end() ? std::nullopt : record->best;
    kept.learner.weights.add_section(name, best ? record->weights : newest_.section(name));
    if (!best) continue;
    if (record->clock.env_steps >= clock.env_steps) clock = record->clock;
    kept.tally.latest[metric(*record, measure_)] = *best;
    kept.tally.latest[metric(*record, "best_env_steps")] = static_cast<double>(record->clock.env_steps);
  }
  if (best_evaluation_) kept.tally.latest.try_emplace(measure_, *best_evaluation_);
  kept.tally.seconds = tally_.seconds;
  kept.tally.env_steps = clock.env_steps;
  kept.tally.updates = clock.updates;
  return kept;
}

std::string_view BestPolicy::stop_reason() const {
  const auto& stop = spec_.config().stop;
  if (stop.evaluation_return && best_evaluation_ >= stop.evaluation_return) return "evaluation_return";
  if (stop.no_improvement && without_improvement_ >= *stop.no_improvement) return "no_improvement";
  return {};
}

void BestPolicy::report(Report& report) const {
  double sum = 0, steps = 0;
  for (const Record& record : records_) {
    sum += record.best.value_or(NAN);
    if (!record.best) continue;
    steps = std::max(steps, static_cast<double>(record.clock.env_steps));
    report.set(metric(record, "best_return"), *record.best);
    report.set(metric(record, "best_env_steps"), static_cast<double>(record.clock.env_steps));
  }
  // Kinds of entity share no episodes, so their returns do not add up to one.
  if (std::isnan(sum) || (records_.size() > 1 && spec_.config().env.is_external())) return;
  report.set("best_return", sum);
  report.set("best_env_steps", steps);
}

std::string BestPolicy::regret(const fs::path& run_folder) const {
  for (const Record& record : records_) {
    const double best = record.best.value_or(NAN);
    if (!(best - record.last > 0.2 * std::max(std::abs(best), best - record.seen.low))) continue;
    return fmt::format("the last policy's {} is {:.4g}, and at {} steps it was {:.4g}; that policy is in {}",
                       metric(record, measure_), record.last, with_commas(record.clock.env_steps), best,
                       (run_folder / best_folder_name).string());
  }
  return {};
}

}  // namespace troupe
