#include "core/run/env_trial.hpp"

#include <fmt/format.h>

#include "core/data/observation_layout.hpp"
#include "core/envs/probes.hpp"
#include "core/offline/action_units.hpp"
#include "core/run/inheritance.hpp"

namespace troupe {
namespace {

using Spec = std::shared_ptr<const RunSpec>;

constexpr uint64_t most_attempts = 3;

struct Remedy {
  const char* key;
  const char* text;
};
constexpr Remedy own_processes{"env.per_process", "1"};
constexpr std::array remedies{own_processes, Remedy{"env.masks", "\"info\""}};

struct Findings {
  Trial trial;
  Seeding seeding = Seeding::works;
  bool shares_state = false;
  std::optional<ActionScale> action_scale = {};  ///< If it could be probed.
};

/// One attempt, on new instances. The second is made only if training would make one beside the first.
Findings investigate(const RunSpec& spec, uint64_t seed) {
  const Config& config = spec.config();
  const bool side_by_side = config.env.per_process != 1 &&
                            config.workers.envs * (config.env.is_python() ? 1 : config.total_workers()) > 1;
  const size_t count = side_by_side ? 2 : 1;
  const std::optional<double> given =
      config.given("env.action_scale") ? config.env.action_scale : std::nullopt;
  const std::optional<double> scale = scale_to_try(spec.env, given);
  Findings found;
  try {
    VectorEnv envs(spec.env_maker(count, /*for_trial=*/true), spec.env, count, config.env.id);
    envs.follow(spec.curriculum);
    found.trial = try_env(envs, trial_steps, seed, scale);
    if (!found.trial.failure.empty()) return found;
    found.seeding = probe_seeding(envs, seed, scale);
    // Even where episodes cannot be compared, Python watches the two copies play.
    const bool repeats = found.seeding != Seeding::never_repeats;
    found.shares_state = side_by_side && (repeats || config.watches_for_sharing()) &&
                         probe_sharing(envs, seed, scale) && repeats;
    take_findings(envs, found.trial);
    if (!repeats) return found;
    try {
      if (!config.given("env.action_scale")) found.action_scale = probe_action_scale(envs, seed);
    } catch (const Error&) {
      if (scale == given) throw;
    }
  } catch (const std::exception& error) {
    found.trial.failure = error.what();
  }
  return found;
}

/// The range that an image's pixels should be scaled by, if their bounds are far from it.
std::optional<PixelRange> range_held(std::vector<PixelRange> seen, bool in_bytes, double reach) {
  if (seen.empty()) return {};
  // Floats can be wild, so a few observations at each end are left out.
  const size_t spared = in_bytes ? 0 : seen.size() / 50;
  std::ranges::sort(seen, {}, &PixelRange::low);
  const float low = seen[spared].low;
  std::ranges::sort(seen, std::greater(), &PixelRange::high);
  const float high = seen[spared].high;
  const float largest = std::max(std::abs(low), std::abs(high));
  const bool is_offset = !in_bytes && high - low < largest / 4;
  const PixelRange range = is_offset ? PixelRange{low, high} : PixelRange{0, largest};
  const double width = range.high - range.low;
  if (!std::isnormal(static_cast<float>(width)) || (!is_offset && width > reach / 4 && width < 4 * reach))
    return {};
  return range;
}

class Examiner {
 public:
  Examiner(Spec spec, const Log& log) : spec_(std::move(spec)), log_(log) {}

  Spec run(Trial& played) {
    for (const std::string& objection : spec_->env.notes.objections) refuse(objection);
    const bool plays = spec_->wants_trial();
    const Findings found = plays ? play() : Findings();
    played = found.trial;
    if (!found.trial.objection.empty()) say(Severity::warning, found.trial.objection);
    if (plays) note_seeding(found.seeding);
    if (!found.trial.shared.empty()) {
      set("env.copies_share", "\"state\"",
          fmt::format("to keep its copies in one process, because they share {}",
                      in_quotes(found.trial.shared)));
    }
    // A policy that another run trained goes on seeing and acting as it did.
    for (size_t p = 0; p < spec_->policies.size(); ++p) {
      if (!spec_->origin_of(p).first.empty()) return spec_;
    }
    choose_action_scale(found.action_scale);
    if (plays) choose_pixel_ranges(found.trial);
    return spec_;
  }

 private:
  const Config& config() const { return spec_->config(); }
  void say(Severity severity, const std::string& text) const {
    if (log_) log_(severity, text);
  }
  [[noreturn]] void refuse(const std::string& text) const {
    config().refuse(config().env.callable.empty() ? "env.id" : "env.factory", "{}", text);
  }
  void set(const std::string& key, const std::string& text, const std::string& reason) {
    spec_ = adopt(spec_, {{key, text, reason}}, reason.empty() ? Log() : log_);
  }

  /// Returns whether that changed the setting.
  bool take(const Remedy& remedy, const std::string& reason) {
    const Option* option = config().options().find(remedy.key);
    if (!option || !option->applies() || config().given(remedy.key) || option->text() == remedy.text)
      return false;
    set(remedy.key, remedy.text, "because " + reason);
    return true;
  }

  /// Returns whether the failure named a remedy, which has been taken.
  bool take_remedy_for(const std::string& failure) {
    return std::ranges::any_of(remedies, [&](const Remedy& remedy) {
      const std::string ending = fmt::format("; set {} = {}", remedy.key, remedy.text);
      if (!failure.ends_with(ending)) return false;
      const std::string cause = failure.substr(0, failure.size() - ending.size());
      const size_t place = cause.rfind(": ");
      if (take(remedy, place == std::string::npos ? cause : cause.substr(place + 2))) return true;
      refuse(failure);
    });
  }

  /// Whether a Python environment plays with a process to itself.
  bool works_alone(uint64_t seed) const {
    if (!config().env.is_python() || spec_->batched_trial || config().env.per_process == 1) return false;
    const Spec alone = adopt(spec_, {{own_processes.key, own_processes.text, ""}}, Log());
    return alone->config().env.per_process == 1 && investigate(*alone, seed).trial.failure.empty();
  }

  /// A failure that comes late, or not every time, is one that a restarted worker can get past.
  Findings play() {
    const auto seed = static_cast<uint64_t>(config().seed);
    for (uint64_t failures = 0;;) {
      const Findings found = spec_->batched_trial ? Findings{*spec_->batched_trial}
                                                  : investigate(*spec_, seed + 1000 * failures);
      const std::string& failure = found.trial.failure;
      if (found.shares_state) {
        const std::string reason = fmt::format("copies of {} in one process share state", config().env.id);
        if (take(own_processes, reason)) continue;
        refuse(reason + (config().env.is_python() ? "; set env.per_process = 1"
                                                  : ", such as a static variable; give each its own"));
      }
      if (failure.empty()) return found;
      if (take_remedy_for(failure)) continue;
      if (failure.ends_with("env.trial = false") || failure.ends_with("env.autoreset = \"same_step\""))
        refuse(failure);
      if (found.trial.steps >= std::max<size_t>(spec_->plan.fragment_steps, 32)) {
        say(Severity::warning,
            "the environment failed in its trial, and a worker will restart each time that it does: " +
                failure);
        return found;
      }
      if (failures == 0 && found.trial.steps == 0 && works_alone(seed) &&
          take(own_processes, "a second copy in one process failed"))
        continue;
      if (++failures == most_attempts || spec_->batched_trial) throw Error(failure);
    }
  }

  void note_seeding(Seeding seeding) {
    // A board game is meant to start alike, and an Atari game's random wait may show only much later.
    if (seeding == Seeding::always_repeats && (spec_->env.agents.size() > 1 || config().given("env.atari")))
      seeding = Seeding::works;
    set("env.seeding",
        seeding == Seeding::works           ? "\"\""
        : seeding == Seeding::never_repeats ? "\"never_repeats\""
                                            : "\"always_repeats\"",
        "");
  }

  void choose_action_scale(const std::optional<ActionScale>& probed) {
    const double reach = doubtful_reach(spec_->env);
    if (config().given("env.action_scale")) return;
    if ((learns_unbounded_actions(*spec_) && follow_data_set(infinity)) || reach == 0) return;
    const ActionScale found = probed.value_or(ActionScale{ActionScale::Finding::unclear});
    const bool saturates = found.finding == ActionScale::Finding::saturates;
    const double size = saturates ? found.size : 1;
    if (found.finding == ActionScale::Finding::bounds) return set("env.action_scale", "", "");
    if (!saturates && follow_data_set(reach)) return;
    const bool chosen = (saturates || reach >= limitless_reach) && !narrows_sound_bounds(size);
    if (chosen && saturates)
      return set("env.action_scale", fmt::format("{:.1f}", size),
                 "because larger actions made no difference in the trial");
    set("env.action_scale", chosen ? "1.0" : "", "");
    say(Severity::warning,
        chosen
            ? fmt::format(
                  "the action's bounds of {:g} are taken to mean \"no limit\", with useful actions of about "
                  "1; if they are larger, set env.action_scale to their size",
                  reach)
            : fmt::format(
                  "the action's bounds of {:g} are taken for the size of useful actions; if they only mean "
                  "\"no limit\", set env.action_scale to that size",
                  reach));
  }

  /// Returns whether recorded actions have settled their scale. Demonstrations do not narrow what may be
  /// explored.
  bool follow_data_set(double reach) {
    const auto& data = spec_->plan.data_set();
    if (!data || data->paths.empty() || (spec_->plan.samples() && reach < limitless_reach)) return false;
    const double size = std::max(2 * largest_recorded_action(*spec_), spec_->plan.samples() ? 1.0 : 0.0);
    if (size > 0 && size < reach / 4 && !narrows_sound_bounds(size))
      set("env.action_scale", fmt::format("{:.2e}", size), "which is twice the data set's largest action");
    return true;
  }

  /// Whether a scale would also narrow a number whose bounds are not in doubt.
  bool narrows_sound_bounds(double size) const {
    for (const AgentSpec& agent : spec_->env.agents) {
      const Space& action = agent.action;
      for (size_t i = 0; i < action.size(); ++i) {
        if (action.has_range(i) && action.reach(i) > size && !is_doubtful(action, i)) return true;
      }
    }
    return false;
  }

  void choose_pixel_ranges(const Trial& trial) {
    const auto& model = config().model;
    // A module of the user's expects what the manual says it gets.
    if (!model.images || !model.torch.empty() || !model.custom.empty() || config().given("model.pixel_high"))
      return;
    std::vector<float> lows, highs;
    bool differs = false;
    for (const std::string& name : *model.images) {
      const auto [in_bytes, reach] = bounds_of_image(name);
      const auto seen = trial.pixels.find(name);
      const auto held = seen == trial.pixels.end() ? std::nullopt : range_held(seen->second, in_bytes, reach);
      lows.push_back(held ? held->low : 0);
      highs.push_back(held ? held->high : reach);
      differs = differs || held;
    }
    const auto listed = [](const std::vector<float>& all) {
      return fmt::format("[{:.9g}]", fmt::join(all, ", "));
    };
    const bool shifts = std::ranges::any_of(lows, [](float low) { return low != 0; });
    const std::string reason = "as the pixels were in the trial";
    spec_ = adopt(spec_,
                  {{"model.pixel_low", shifts ? listed(lows) : "[]", reason},
                   {"model.pixel_high", differs ? listed(highs) : "[]", reason}},
                  log_);
  }

  /// Whether it is of bytes, and what its pixels are divided by unless a range is chosen.
  std::pair<bool, float> bounds_of_image(const std::string& name) const {
    for (const PolicySpec& policy : spec_->policies) {
      const Space& observation = policy.agent.observation;
      const ObservationLayout layout(observation.seeing(observation.images()));
      for (const ImageLeaf& image : layout.images()) {
        if (image.name == name) return {image.in_bytes, 1 / image.scale};
      }
    }
    return {true, 255};
  }

  Spec spec_;
  const Log& log_;
};

}  // namespace

Spec after_trial(Spec spec, const Log& log, Trial* played) {
  const Config& config = spec->config();
  if (spec->tried || config.version < 3) return spec;
  if (!spec->wants_trial() && spec->env.notes.objections.empty() && doubtful_reach(spec->env) == 0 &&
      !learns_unbounded_actions(*spec))
    return spec;
  Trial trial;
  const Spec examined = Examiner(std::move(spec), log).run(trial);
  if (played) *played = trial;
  return RunSpec::marked_as_tried(examined, trial.step_seconds);
}

}  // namespace troupe
