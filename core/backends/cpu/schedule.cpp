#include "core/backends/cpu/schedule.hpp"

#include <algorithm>

namespace troupe::graph {
namespace {

bool is_call(const Node& node) {
  return node.op == Op::network || node.op == Op::backward;
}

/// Calls that add to one network's gradient stay at home, where they run in order.
bool writes_gradient(const Node& node) {
  return node.op == Op::backward && node.at == At::current;
}

void balance(const Record& record, const ModelSpec& model, Timetable::Level& level) {
  const auto cost = [&](Id id) {
    return model.networks()[record[id].index].products() * (writes_gradient(record[id]) ? 2 : 1);
  };
  std::array<size_t, 2> load{};
  for (size_t side = 0; side < 2; ++side) {
    for (const Id id : level.calls[side]) load[side] += cost(id);
  }
  const size_t heavy = load[1] > load[0] ? 1 : 0;
  std::erase_if(level.calls[heavy], [&](Id id) {
    if (writes_gradient(record[id]) || load[1 - heavy] + cost(id) * 3 / 2 > load[heavy]) return false;
    load[heavy] -= cost(id);
    load[1 - heavy] += cost(id);
    level.calls[1 - heavy].push_back(id);
    return true;
  });
  level.together = std::max(load[0], load[1]) > 3 * std::min(load[0], load[1]);
  if (!level.together) return;
  level.calls[0].insert(level.calls[0].end(), level.calls[1].begin(), level.calls[1].end());
  level.calls[1].clear();
}

}  // namespace

Timetable::Timetable(const LaidOut& graph, const ModelSpec& model)
    : needed(graph.record.needed(graph.sinks())), whole(needed.size()), taken(needed.size()) {
  const Record& record = graph.record;
  std::vector<size_t> stage(record.size());
  size_t last = 0;
  for (Id id = 0; id < record.size(); ++id) {
    for (const Id input : record[id].inputs) stage[id] = std::max(stage[id], stage[input]);
    if (record[id].across_batch()) ++stage[id];
    if (needed[id]) last = std::max(last, stage[id]);
  }
  stages.resize(last + 1);

  std::vector<size_t> level(record.size());
  for (Id id = 0; id < record.size(); ++id) {
    if (!needed[id]) continue;
    const Node& node = record[id];
    if (node.op == Op::backward) stage[id] = last;
    for (const Id input : node.inputs) stage[id] = std::max(stage[id], stage[input]);
    for (const Id input : node.inputs) {
      if (stage[input] == stage[id]) level[id] = std::max(level[id], level[input]);
      if (stage[input] < stage[id]) whole[input] = true;
    }
    // A backward pass reads its forward pass's inputs again.
    if (node.op == Op::backward && stage[node.inputs[0]] < last) {
      for (const Id input : record[node.inputs[0]].inputs) whole[input] = true;
    }
    Stage& own = stages[stage[id]];
    if (node.uniform || node.across_batch()) {
      whole[id] = true;
      own.before.push_back(id);
      continue;
    }
    if (is_call(node)) ++level[id];
    own.levels.resize(std::max(own.levels.size(), level[id] + 1));
    Level& place = own.levels[level[id]];
    (is_call(node) ? place.calls[home_side(node.index)] : place.arithmetic).push_back(id);
  }

  for (const Record::Named& output : record.outputs) whole[output.id] = true;
  const auto taken_last = [&](Id id) {
    taken[id] = true;
    whole[id] = whole[id] || stage[id] < last;
  };
  std::ranges::for_each(graph.sinks(), taken_last);
  std::ranges::for_each(record.reports, taken_last, &Record::Named::id);
  if (record.errors) taken_last(*record.errors);
  // An alias has no memory of its own.
  for (Id id = record.size(); id-- > 0;) {
    if (whole[id] && graph.is_alias(id)) whole[record[id].inputs[0]] = true;
  }

  for (Stage& own : stages) {
    for (Level& place : own.levels) balance(record, model, place);
  }
}

}  // namespace troupe::graph
