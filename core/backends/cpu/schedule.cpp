#include "core/backends/cpu/schedule.hpp"

#include <algorithm>

namespace troupe::graph {
namespace {

bool is_call(const Node& node) {
  return node.op == Op::network || node.op == Op::backward;
}

bool write_one_gradient(const Node& one, const Node& other) {
  const auto writes = [](const Node& node) { return node.op == Op::backward && node.at == At::current; };
  return writes(one) && writes(other) && one.index == other.index;
}

}  // namespace

Timetable::Timetable(const LaidOut& graph)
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
    const auto clashes = [&](Id other) { return write_one_gradient(node, record[other]); };
    if (is_call(node)) ++level[id];
    while (level[id] < own.levels.size() && std::ranges::any_of(own.levels[level[id]].calls, clashes))
      ++level[id];
    own.levels.resize(std::max(own.levels.size(), level[id] + 1));
    Level& place = own.levels[level[id]];
    (is_call(node) ? place.calls : place.arithmetic).push_back(id);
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

  // A network's calls follow each other, while its weights are in the cache.
  for (Stage& own : stages) {
    for (Level& place : own.levels)
      std::ranges::stable_sort(place.calls, {}, [&](Id id) { return record[id].index; });
  }
}

}  // namespace troupe::graph
