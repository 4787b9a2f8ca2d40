#include "core/offline/data_set.hpp"

#include <cmath>
#include <limits>

#include "core/data/observation_layout.hpp"
#include "core/data/safetensors.hpp"
#include "core/data/trajectory.hpp"

namespace troupe {
namespace {

std::string file_name(const StepTable& table, const char* column) {
  const auto found = table.names.find(column);
  return in_quotes(found == table.names.end() ? column : found->second);
}

size_t file_row(const StepTable& table, size_t row) {
  const Array* rows = table.columns.find("row");
  if (!rows || rows->type() != DType::f64 || row >= rows->view<double>().size()) return row;
  const double given = rows->view<double>()[row];
  return given >= 0 && given < 0x1p53 ? static_cast<size_t>(given) : row;
}

/// A column of numbers of any type as `T`s, [rows, width].
template <class T>
Array convert(const StepTable& table, const char* name, size_t rows, size_t width) {
  const Array* given = table.columns.find(name);
  if (!given) fail("it has no column {}", in_quotes(name));
  const size_t given_width = given->row_bytes() / size_of(given->type());
  if (given->rows() != rows || given_width != width) {
    fail("the column {} has {} rows of {} numbers, where {} rows of {} are needed", file_name(table, name),
         given->rows(), given_width, rows, width);
  }
  Array converted(dtype_of<T>(), {rows, width});
  const std::span<T> to = converted.edit<T>();
  const auto copy = [&](auto from) {
    for (size_t i = 0; i < from.size(); ++i) {
      const auto value = static_cast<double>(from[i]);
      const bool fits = value >= std::numeric_limits<T>::lowest() && value <= std::numeric_limits<T>::max();
      if (!fits || (std::is_integral_v<T> && value != std::floor(value))) {
        fail("the column {} has {} in row {}", file_name(table, name), std::isnan(value) ? NAN : value,
             file_row(table, i / width));
      }
      to[i] = static_cast<T>(value);
    }
  };
  switch (given->type()) {
    case DType::u8:
      copy(given->view<uint8_t>());
      break;
    case DType::i32:
      copy(given->view<int32_t>());
      break;
    case DType::i64:
      copy(given->view<int64_t>());
      break;
    case DType::f32:
      copy(given->view<float>());
      break;
    case DType::f64:
      copy(given->view<double>());
      break;
  }
  return converted;
}

Array observations(const StepTable& table, const char* name, size_t rows, const Space& space) {
  if (space.dtype() == DType::u8) return convert<uint8_t>(table, name, rows, space.size());
  Array values = convert<float>(table, name, rows, space.size());
  space.remove_starts(values.edit<float>());
  for (size_t row = 0; row < rows; ++row) {
    const auto value = values.view<float>().subspan(row * space.size(), space.size());
    if (const size_t i = space.first_unusable(value); i < value.size())
      fail("row {} of the column {} {}", file_row(table, row), file_name(table, name),
           space.why_unusable(value, i));
  }
  try {
    return ObservationLayout(space).pack(values);
  } catch (const Error& error) {
    fail("in the column {}, {}", file_name(table, name), error.what());
  }
}

Array model_actions(const StepTable& table, size_t rows, const Space& space, const Array* masks,
                    const Reading& reading, DataSet& data) {
  Array actions = convert<float>(table, column::action, rows, space.size());
  const std::string name = file_name(table, column::action);
  const Space declared = space.narrowed_to(0);
  data.lowest_action.assign(space.size(), INFINITY);
  data.highest_action.assign(space.size(), -INFINITY);
  for (size_t row = 0; row < rows; ++row) {
    const std::span<float> action = actions.edit<float>().subspan(row * space.size(), space.size());
    for (size_t i = 0; i < action.size(); ++i) {
      data.lowest_action[i] = std::min(data.lowest_action[i], action[i]);
      data.highest_action[i] = std::max(data.highest_action[i], action[i]);
    }
    space.remove_starts(action);
    bool clipped = false, within_one = true;
    for (size_t i = 0; i < action.size(); ++i) {
      if (space.choices()[i] > 0) continue;
      within_one = within_one && std::abs(action[i]) <= 1;
      const float given =
          reading.normalized_actions ? declared.centre(i) + declared.reach(i) * action[i] : action[i];
      const bool clips = reading.normalized_actions || reading.bad_actions == BadActions::clipped;
      action[i] = clips ? std::clamp(given, space.low()[i], space.high()[i]) : given;
      if (const float most = reading.most_scales * space.reach(i);
          most > 0 && action[i] >= space.low()[i] && action[i] <= space.high()[i])
        action[i] = std::clamp(action[i], space.centre(i) - most, space.centre(i) + most);
      clipped = clipped || action[i] != given;
    }
    data.clipped_actions += clipped ? 1 : 0;
    data.unit_actions += within_one ? 1 : 0;
    if (const std::string objection = space.objection(action); !objection.empty()) {
      fail("row {} of the column {} {}{}", file_row(table, row), name, objection,
           space.first_unusable(action) < action.size()
               ? ""
               : "; offline.clip_actions = true would clip it, and offline.actions = \"normalized\" would "
                 "scale it from [-1, 1]");
    }
    for (size_t i = 0, first = 0; i < action.size(); first += space.choices()[i++]) {
      if (masks && space.choices()[i] > 0 &&
          masks->row(row)[first + static_cast<size_t>(action[i])] == std::byte{0})
        fail("row {} of the column {} has a choice that its mask forbids", file_row(table, row), name);
      action[i] = space.to_model(i, action[i]);
    }
  }
  return actions;
}

}  // namespace

DataSet to_data_set(const StepTable& table, const AgentSpec& agent, const Reading& reading) {
  if (!table.columns.find(column::observation)) fail("it has no column \"obs\"");
  const size_t rows = table.columns[column::observation].rows();
  const bool has_next = table.columns.find(column::next_observation) != nullptr;
  const auto seen = [&](const char* observation, const char* mask) {
    Batch batch;
    batch.add(column::observation, observations(table, observation, rows, agent.observation));
    if (agent.masked)
      batch.add(column::mask, convert<uint8_t>(table, mask, rows, agent.action.total_choices()));
    return batch;
  };
  Batch before = seen(column::observation, column::mask);
  Batch after = has_next ? seen(column::next_observation, column::next_mask) : before;
  // Gym's one flag was also set at a time limit.
  const bool flags_any_end = equal_ignoring_case(file_name(table, column::terminated).substr(0, 5), "\"done");
  DataSet data;
  const Array actions = model_actions(table, rows, agent.action, before.find(column::mask), reading, data);
  const Array rewards = reading.needs_outcomes || table.columns.find(column::reward)
                            ? convert<float>(table, column::reward, rows, 1)
                            : Array::zeros(DType::f32, {rows});
  const Array terminated = convert<uint8_t>(table, column::terminated, rows, 1);
  const bool has_truncations = table.columns.find(column::truncated) || table.names.empty();
  const Array truncated =
      has_truncations ? convert<uint8_t>(table, column::truncated, rows, 1) : Array::zeros(DType::u8, {rows});
  const Array cuts = table.columns.find("cut") && !table.names.empty()
                         ? convert<uint8_t>(table, "cut", rows, 1)
                         : Array::zeros(DType::u8, {rows});
  for (Batch* batch : {&before, &after}) {
    batch->add(column::action, actions);
    batch->add(column::reward, rewards);
  }

  // Each row of the trajectory is a row of `before` or of `after`.
  struct Source {
    const Batch* batch;
    size_t row;
  };
  std::vector<Source> sources;
  std::vector<RowKind> kinds;
  double episode_return = 0;
  int64_t length = 0;
  for (size_t row = 0; row < rows; ++row) {
    const bool flagged = terminated.view<uint8_t>()[row] != 0;
    // With next observations, the file shows where its episodes end.
    const bool out_of_time =
        ++length == reading.time_limit && (flagged ? flags_any_end : !has_truncations && !has_next);
    const bool terminal = flagged && !out_of_time;
    data.cut_at_time_limit += out_of_time ? 1 : 0;
    const bool ends = terminal || out_of_time || truncated.view<uint8_t>()[row] != 0 ||
                      cuts.view<uint8_t>()[row] != 0 || row + 1 == rows;
    const Array& next = after[column::observation];
    const bool jumps =
        has_next && !ends &&
        !std::equal(next.row(row), next.row(row + 1), before[column::observation].row(row + 1));
    episode_return += rewards.view<float>()[row];
    if (ends || jumps) {
      length = 0;
      ++data.episodes;
      data.lowest_return = std::min(data.lowest_return, episode_return);
      data.highest_return = std::max(data.highest_return, episode_return);
      data.mean_return += std::exchange(episode_return, 0);
    }
    // What a terminal step led to does not matter. Any other last step needs its next observation.
    const bool usable = has_next || terminal || !ends || !reading.needs_outcomes;
    if (!usable) data.dropped.push_back(file_row(table, row));
    if (usable) {
      ++data.steps;
      sources.push_back({&before, row});
      kinds.push_back(RowKind::step);
    }
    if ((ends || jumps) && !kinds.empty() && kinds.back() == RowKind::step) {
      sources.push_back({&after, row});
      kinds.push_back(terminal ? RowKind::terminated : RowKind::truncated);
    }
  }
  if (data.steps == 0) fail("it holds no complete step");
  data.mean_return /= static_cast<double>(data.episodes);

  data.trajectory = before.with_rows(sources.size());
  for (size_t i = 0; i < sources.size(); ++i)
    copy_rows(*sources[i].batch, sources[i].row, data.trajectory, i, 1);
  data.trajectory.add(column::kind, Array::of(kinds));
  for (const char* name : {column::lane, column::time})
    data.trajectory.add(name, Array::zeros(DType::i32, {kinds.size()}));
  return data;
}

Batch to_table(const Batch& trajectory, const AgentSpec& agent) {
  const auto kinds = trajectory.view<RowKind>(column::kind);
  std::vector<uint32_t> steps, nexts;
  std::vector<uint8_t> terminated, truncated;
  for (uint32_t row = 0; row < kinds.size(); ++row) {
    if (kinds[row] != RowKind::step) continue;
    steps.push_back(row);
    nexts.push_back(row + 1);
    terminated.push_back(kinds[row + 1] == RowKind::terminated ? 1 : 0);
    truncated.push_back(kinds[row + 1] == RowKind::truncated ? 1 : 0);
  }
  const ObservationLayout layout(agent.observation);
  Batch table;
  for (const auto& [name, rows] :
       {std::pair{column::observation, &steps}, {column::next_observation, &nexts}}) {
    Array& values = table.add(name, trajectory[column::observation].select(*rows));
    if (layout.packs()) values = layout.unpack(values);
    if (values.type() == DType::f32) agent.observation.add_starts(values.edit<float>());
  }
  if (agent.masked) {
    table.add(column::mask, trajectory[column::mask].select(steps));
    table.add(column::next_mask, trajectory[column::mask].select(nexts));
  }
  const auto actions = table.add(column::action, trajectory[column::action].select(steps)).edit<float>();
  for (size_t i = 0; i < actions.size(); ++i)
    actions[i] = agent.action.from_model(i % agent.action.size(), actions[i]);
  agent.action.add_starts(actions);
  table.add(column::reward, trajectory[column::reward].select(steps));
  table.add(column::terminated, Array::of(terminated));
  table.add(column::truncated, Array::of(truncated));
  return table;
}

void write_data_set(const fs::path& path, const Batch& table, const std::string& env_id) {
  const Metadata metadata{
      {"format", std::to_string(data_set_format)}, {"troupe", std::string(version())}, {"env", env_id}};
  replace_file(path, [&](File& file) {
    write_safetensors(table, [&](std::span<const std::byte> bytes) { file.write(bytes); }, metadata);
  });
}

}  // namespace troupe
