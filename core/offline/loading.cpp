#include "core/offline/loading.hpp"

#include <fmt/format.h>

#include "core/data/safetensors.hpp"
#include "core/data/trajectory.hpp"
#include "core/offline/data_set.hpp"
#include "core/support/machine.hpp"

namespace troupe {
namespace {

Batch read_own_format(const fs::path& path) {
  File file(path, File::Mode::read);
  if (static_cast<double>(file.size()) > memory_limit() / 4) {
    fail("it is larger than the limit of a quarter of this machine's memory");
  }
  Array bytes(DType::u8, {file.size()});
  if (file.read(bytes.edit_bytes()) != bytes.rows()) fail("it was cut short while it was being read");
  Metadata metadata;
  Batch table = parse_safetensors(bytes, &metadata);
  if (metadata.contains("format") && metadata.contains("troupe") &&
      metadata["format"] != std::to_string(data_set_format)) {
    fail("it is a data set of format {:.20}, and this Troupe reads format {}; upgrade Troupe",
         metadata["format"], data_set_format);
  }
  return table;
}

StepTable read_table(const fs::path& path, const RunSpec& spec) {
  std::error_code unreadable;
  for (const std::string& name : Registry<TableReader>::names()) {
    const auto reader = Registry<TableReader>::find(name)->make();
    if (fs::exists(path, unreadable) && reader->takes(path)) return reader->read(path, spec);
  }
  return {read_own_format(path), {}};
}

/// What a table's steps take in a trajectory. Columns of bytes become floats, so it can far exceed the file.
double step_memory(const StepTable& table, const AgentSpec& agent) {
  const Array* observations = table.columns.find(column::observation);
  const size_t row_bytes = agent.observation.bytes() + agent.mask_size() + agent.action.bytes() +
                           sizeof(float) + sizeof(RowKind) + 2 * sizeof(int32_t);
  return observations ? static_cast<double>(observations->rows()) * static_cast<double>(row_bytes) : 0;
}

/// The first few, and how many more there are.
template <class Item>
std::string some_of(size_t count, Item item) {
  constexpr size_t shown = 24;
  std::string text;
  for (size_t i = 0; i < std::min(count, shown); ++i) text += (i > 0 ? ", " : "") + item(i);
  return count > shown ? fmt::format("{} and {} more", text, count - shown) : text;
}

void describe(const std::string& path, const DataSet& data, const Log& log) {
  const auto range = [&](size_t i) {
    return fmt::format("[{:.4g}, {:.4g}]", data.lowest_action[i], data.highest_action[i]);
  };
  log(Severity::info, fmt::format("{}: {} steps in {} episodes, with a mean return of {:.1f} (from {:.1f} to "
                                  "{:.1f}), and actions in {}",
                                  path, data.steps, data.episodes, data.mean_return, data.lowest_return,
                                  data.highest_return, some_of(data.lowest_action.size(), range)));
  if (!data.dropped.empty()) {
    log(Severity::warning,
        fmt::format(
            "{}: dropped {} steps that end an episode without terminating it, since there is no column "
            "\"next_obs\": rows {}",
            path, data.dropped.size(),
            some_of(data.dropped.size(), [&](size_t i) { return std::to_string(data.dropped[i]); })));
  }
  if (data.cut_at_time_limit > 0) {
    log(Severity::warning,
        fmt::format(
            "{}: {} episodes were cut at the environment's time limit, since it does not mark truncations",
            path, data.cut_at_time_limit));
  }
  if (data.clipped_actions > 0)
    log(Severity::warning, fmt::format("{}: clipped {} actions to their bounds", path, data.clipped_actions));
}

bool looks_normalized(const DataSet& data, const Space& action) {
  bool wider = false;
  for (size_t i = 0; i < action.size(); ++i) {
    if (action.choices()[i] > 0) continue;
    if (data.lowest_action[i] < -1 || data.highest_action[i] > 1) return false;
    wider = wider || (std::isfinite(action.high()[i] - action.low()[i]) &&
                      std::max(-action.low()[i], action.high()[i]) > 1);
  }
  return wider;
}

void clip_rewards(Batch& trajectory, float limit) {
  for (float& reward :
       std::ranges::find(trajectory.columns(), column::reward, &Column::name)->array.edit<float>())
    reward = std::clamp(reward, -limit, limit);
}

}  // namespace

Batch load_offline_data(const RunSpec& spec, const Log& log) {
  const OfflinePlan& plan = spec.plan.data_set().value();
  if (plan.paths.empty())
    spec.config().refuse("offline", "\"offline.path\" is missing; `troupe record` writes a data set");
  std::vector<Batch> trajectories;
  const AgentSpec& agent = spec.policies[0].agent;
  // The replay table takes as much again.
  double bytes_left = memory_limit() / 2;
  for (const std::string& path : plan.paths) {
    try {
      const StepTable table = read_table(path, spec);
      bytes_left -= step_memory(table, agent);
      if (bytes_left < 0)
        fail("with it, the steps take more than the limit of half of this machine's memory");
      DataSet data = to_data_set(
          table, agent,
          {plan.clip_actions ? BadActions::clipped : BadActions::refused, plan.actions == "normalized",
           spec.env.time_limit > 0 ? spec.env.time_limit : spec.env.notes.own_time_limit});
      describe(path, data, log);
      if (plan.actions.empty() && !table.names.empty() && looks_normalized(data, agent.action)) {
        log(Severity::warning,
            fmt::format("{}: all its actions lie within -1 and 1, and their bounds are wider. If they are "
                        "scaled to that "
                        "range, as RLlib's are, set offline.actions = \"normalized\"; if not, \"env\"",
                        path));
      }
      clip_rewards(data.trajectory, static_cast<float>(spec.env.reward_limit));
      trajectories.push_back(std::move(data.trajectory));
    } catch (const Error& error) {
      spec.config().refuse("offline.path", "cannot use the data set {}: {}", path, error.what());
    }
  }
  return concatenate(trajectories);
}

}  // namespace troupe
