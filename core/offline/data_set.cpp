#include "core/offline/data_set.hpp"

#include <cmath>
#include <limits>

#include "core/data/trajectory.hpp"
#include "core/run/safetensors.hpp"
#include "core/support/machine.hpp"

namespace troupe {
namespace {

/// A column of numbers of any type as `T`s, [rows, width].
template <class T>
Array convert(const Batch& table, const char* name, size_t rows, size_t width) {
  const Array* given = table.find(name);
  if (!given) fail("it has no column {}", in_quotes(name));
  const size_t given_width = given->row_bytes() / size_of(given->type());
  if (given->rows() != rows || given_width != width) {
    fail("the column {} has {} rows of {} numbers, where {} rows of {} are needed", in_quotes(name),
         given->rows(), given_width, rows, width);
  }
  Array converted(dtype_of<T>(), {rows, width});
  const std::span<T> to = converted.edit<T>();
  const auto copy = [&](auto from) {
    for (size_t i = 0; i < from.size(); ++i) {
      const auto value = static_cast<double>(from[i]);
      const bool fits = value >= std::numeric_limits<T>::lowest() && value <= std::numeric_limits<T>::max();
      if (!fits || (std::is_integral_v<T> && value != std::floor(value))) {
        fail("the column {} has {} in row {}", in_quotes(name), std::isnan(value) ? NAN : value, i / width);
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

Array observations(const Batch& table, const char* name, size_t rows, const Space& space) {
  if (space.dtype() == DType::u8) return convert<uint8_t>(table, name, rows, space.size());
  Array values = convert<float>(table, name, rows, space.size());
  // Continuous observations often stray past their stated bounds, which does no harm.
  const auto numbers = values.view<float>();
  for (size_t i = 0; i < numbers.size(); ++i) {
    const auto choices = static_cast<float>(space.choices()[i % space.size()]);
    if (choices > 0 && (numbers[i] < 0 || numbers[i] >= choices || numbers[i] != std::floor(numbers[i]))) {
      fail("the column {} has {} in row {}, which is not one of {} choices", in_quotes(name), numbers[i],
           i / space.size(), choices);
    }
  }
  return values;
}

Array model_actions(const Batch& table, size_t rows, const Space& space, const Array* masks) {
  Array actions = convert<float>(table, column::action, rows, space.size());
  for (size_t row = 0; row < rows; ++row) {
    const std::span<float> action = actions.edit<float>().subspan(row * space.size(), space.size());
    if (const std::string objection = space.objection(action); !objection.empty()) {
      fail("row {} of the column \"action\" {}", row, objection);
    }
    for (size_t i = 0, first = 0; i < action.size(); first += space.choices()[i++]) {
      if (masks && masks->row(row)[first + static_cast<size_t>(action[i])] == std::byte{0}) {
        fail("row {} of the column \"action\" has a choice that its mask forbids", row);
      }
      action[i] = space.to_model(i, action[i]);
    }
  }
  return actions;
}

Batch read_table(const fs::path& path) {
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
    fail("it is a data set of format {}, and this Troupe reads format {}; upgrade Troupe", metadata["format"],
         data_set_format);
  }
  return table;
}

}  // namespace

DataSet to_data_set(const Batch& table, const AgentSpec& agent) {
  if (!table.find(column::observation)) fail("it has no column \"obs\"");
  const size_t rows = table[column::observation].rows();
  const bool has_next = table.find(column::next_observation) != nullptr;
  const auto seen = [&](const char* observation, const char* mask) {
    Batch batch;
    batch.add(column::observation, observations(table, observation, rows, agent.observation));
    if (agent.masked)
      batch.add(column::mask, convert<uint8_t>(table, mask, rows, agent.action.total_choices()));
    return batch;
  };
  Batch before = seen(column::observation, column::mask);
  Batch after = has_next ? seen(column::next_observation, column::next_mask) : before;
  const Array actions = model_actions(table, rows, agent.action, before.find(column::mask));
  const Array rewards = convert<float>(table, column::reward, rows, 1);
  const Array terminated = convert<uint8_t>(table, column::terminated, rows, 1);
  const Array truncated = convert<uint8_t>(table, column::truncated, rows, 1);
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
  DataSet data;
  for (size_t row = 0; row < rows; ++row) {
    const bool terminal = terminated.view<uint8_t>()[row] != 0;
    const bool ends = terminal || truncated.view<uint8_t>()[row] != 0 || row + 1 == rows;
    const Array& next = after[column::observation];
    const bool jumps =
        has_next && !ends &&
        !std::equal(next.row(row), next.row(row + 1), before[column::observation].row(row + 1));
    data.mean_return += rewards.view<float>()[row];
    data.episodes += ends || jumps ? 1 : 0;
    // What a terminal step led to does not matter. Any other last step needs its next observation.
    const bool usable = has_next || terminal || !ends;
    ++(usable ? data.steps : data.dropped);
    if (usable) {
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
  Batch table;
  table.add(column::observation, trajectory[column::observation].select(steps));
  table.add(column::next_observation, trajectory[column::observation].select(nexts));
  if (agent.masked) {
    table.add(column::mask, trajectory[column::mask].select(steps));
    table.add(column::next_mask, trajectory[column::mask].select(nexts));
  }
  const auto actions = table.add(column::action, trajectory[column::action].select(steps)).edit<float>();
  for (size_t i = 0; i < actions.size(); ++i)
    actions[i] = agent.action.from_model(i % agent.action.size(), actions[i]);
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

Batch load_offline_data(const RunSpec& spec, const Log& log) {
  const std::vector<std::string>& paths = spec.plan.offline.value().paths;
  if (paths.empty())
    spec.config().refuse("offline", "\"offline.path\" is missing; `troupe record` writes a data set");
  std::vector<Batch> trajectories;
  for (const std::string& path : paths) {
    try {
      const DataSet data = to_data_set(read_table(path), spec.policies[0].agent);
      log(Severity::info, fmt::format("{}: {} steps in {} episodes, with a mean return of {:.1f}", path,
                                      data.steps, data.episodes, data.mean_return));
      if (data.dropped > 0) {
        log(Severity::warning,
            fmt::format("{}: dropped {} steps that end an episode without terminating it, since "
                        "there is no column \"next_obs\"",
                        path, data.dropped));
      }
      trajectories.push_back(data.trajectory);
    } catch (const Error& error) {
      spec.config().refuse("offline.path", "cannot use the data set {}: {}", path, error.what());
    }
  }
  return concatenate(trajectories);
}

}  // namespace troupe
