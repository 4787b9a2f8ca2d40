#include "core/offline/loading.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "core/data/safetensors.hpp"
#include "core/data/trajectory.hpp"
#include "core/offline/action_units.hpp"
#include "core/offline/data_set.hpp"
#include "core/support/json.hpp"
#include "core/support/machine.hpp"

namespace troupe {
namespace {

/// At most, or 0 without a time limit.
int64_t decisions_in_episode(const EnvSpec& env) {
  const auto repeat = static_cast<int64_t>(env.action_repeat);
  return ((env.time_limit > 0 ? env.time_limit : env.notes.own_time_limit) + repeat - 1) / repeat;
}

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

/// Null for Troupe's own format.
std::unique_ptr<TableReader> reader_for(const fs::path& path) {
  std::error_code unreadable;
  for (const std::string& name : Registry<TableReader>::names()) {
    auto reader = Registry<TableReader>::find(name)->make();
    if (fs::exists(path, unreadable) && reader->takes(path)) return reader;
  }
  for (const char* extension : {".xlsx", ".xls", ".ods"}) {
    if (equal_ignoring_case(path.extension().string(), extension))
      fail("it is a workbook; save its sheet as CSV");
  }
  return nullptr;
}

/// A folder that has only files in Troupe's own format stands for them. Its reader searches any other.
std::vector<std::string> sources_in(const std::string& path) {
  std::vector<std::string> own;
  std::error_code error;
  for (fs::recursive_directory_iterator entry(path, error), end; !error && entry != end;
       entry.increment(error)) {
    const fs::path& file = entry->path();
    if (file.filename().string().starts_with('.')) {
      entry.disable_recursion_pending();
    } else if (equal_ignoring_case(file.extension().string(), ".safetensors")) {
      own.push_back(file.string());
    } else if (std::error_code ignored;
               !entry->is_directory(ignored) && file.extension() != ".txt" &&
               std::ranges::any_of(Registry<TableReader>::names(), [&](const std::string& name) {
                 return Registry<TableReader>::find(name)->make()->takes(file);
               })) {
      return {path};
    }
  }
  if (error || own.empty()) return {path};
  std::ranges::sort(own);
  return own;
}

std::vector<std::string> sources_of(const Config& config, const OfflinePlan& plan) {
  if (plan.paths.empty())
    config.refuse("offline", "\"offline.path\" is missing; `troupe record` writes a data set");
  std::vector<std::string> sources;
  for (const std::string& path : plan.paths) std::ranges::copy(sources_in(path), std::back_inserter(sources));
  return sources;
}

StepTable read_table(const fs::path& path, const RunSpec& spec) {
  if (const auto reader = reader_for(path)) return reader->read(path, spec);
  Batch table = read_own_format(path);
  const std::string& layout = spec.plan.data_set().value().layout;
  if (!layout.empty() && layout != "steps" && !table.find(column::next_observation))
    fail("Troupe's own format has a row for each step; save it as .npz for offline.layout to apply");
  return {std::move(table), {}};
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
    log(Severity::warning, fmt::format("{}: clipped {} actions to their range", path, data.clipped_actions));
}

/// Where the trial has chosen the scale, far larger actions do nothing more, and one would outweigh many
/// others.
float most_scales(const RunSpec& spec) {
  const Config& config = spec.config();
  return config.env.action_scale && !config.given("env.action_scale") && spec.origin_of(0).first.empty()
             ? 3
             : INFINITY;
}

void clip_rewards(Batch& trajectory, float limit) {
  for (float& reward :
       std::ranges::find(trajectory.columns(), column::reward, &Column::name)->array.edit<float>())
    reward = std::clamp(reward, -limit, limit);
}

}  // namespace

std::string spaces_in_data(const Config& config, const OfflinePlan& plan) {
  const std::string path = sources_of(config, plan).front();
  try {
    if (const auto reader = reader_for(path)) return reader->spaces(path, config, plan);
    const Batch table = read_own_format(path);
    const Array* seen = table.find(column::observation);
    if (!seen) fail("it has no column \"obs\"");
    return json_text(nlohmann::json{
        {"observation", {{"kind", "box"}, {"size", seen->row_bytes() / size_of(seen->type())}}},
        {"masked", table.find(column::mask) != nullptr},
        {"rewards", table.find(column::reward) != nullptr}});
  } catch (const Error& error) {
    config.refuse("offline.path", "cannot use the data set {}: {}", path, error.what());
  }
}

Batch load_offline_data(const RunSpec& spec, const Log& log) {
  const OfflinePlan& plan = spec.plan.data_set().value();
  std::vector<Batch> trajectories;
  const AgentSpec& agent = spec.policies[0].agent;
  // The replay table takes as much again.
  double bytes_left = memory_limit() / 2;
  for (const std::string& path : sources_of(spec.config(), plan)) {
    try {
      const StepTable table = read_table(path, spec);
      for (const std::string& note : table.notes) log(Severity::info, fmt::format("{}: {}", path, note));
      bytes_left -= step_memory(table, agent);
      if (bytes_left < 0)
        fail("with it, the steps take more than the limit of half of this machine's memory");
      DataSet data = to_data_set(
          table, agent,
          {plan.clip_actions ? BadActions::clipped : BadActions::refused, plan.actions == "normalized",
           decisions_in_episode(spec.env), plan.needs_outcomes, most_scales(spec)});
      describe(path, data, log);
      if (plan.actions.empty() && !table.names.empty()) {
        const std::string doubt = check_action_units(table, data, agent.action, spec.config().version > 2);
        if (!doubt.empty()) log(Severity::warning, fmt::format("{}: {}", path, doubt));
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
