#include "core/learner/resting_loss.hpp"

#include <algorithm>

namespace troupe {

using graph::Id;
using graph::Op;

std::optional<RestingLoss> resting_loss(const graph::Record& loss, const ModelSpec& model,
                                        std::span<const ParameterStore::Range> resting) {
  const auto steps = [&](const auto& part) {
    return std::ranges::none_of(resting, [&](ParameterStore::Range range) {
      return range.begin <= part.offset && part.offset + part.size <= range.end;
    });
  };
  // Whether a gradient at a node reaches weights that step.
  std::vector<bool> trains(loss.size());
  for (Id id = 0; id < loss.size(); ++id) {
    const graph::Node& node = loss[id];
    trains[id] = node.at == At::current &&
                 (node.op == Op::network ? steps(model.networks()[node.index])
                                         : node.op == Op::parameter && steps(model.tensors()[node.index]));
    for (size_t i = 0; i < node.inputs.size(); ++i)
      trains[id] = trains[id] || (trains[node.inputs[i]] && passes_gradient(node.op, i));
  }
  std::vector<Id> kept = loss.terms;
  std::erase_if(kept, [&](Id term) { return !trains[term]; });
  if (kept.empty()) return std::nullopt;

  RestingLoss own{loss, {}};
  Value total(own.record, kept[0], true);
  for (const Id term : std::span(kept).subspan(1)) total = total + Value(own.record, term, true);
  own.record.loss = total.id();
  if (loss.errors) kept.push_back(*loss.errors);
  const std::vector<bool> needed = loss.ancestors(kept);
  const auto takes_more_calls = [&](Id result) {
    const std::vector<bool> its = loss.ancestors(std::span(&result, 1));
    for (Id id = 0; id < loss.size(); ++id) {
      if (its[id] && !needed[id] && loss[id].op == Op::network) return true;
    }
    return false;
  };
  if (!takes_more_calls(loss.loss.value())) return std::nullopt;
  for (graph::Record::Named& report : own.record.reports) {
    own.paused.push_back(takes_more_calls(report.id));
    if (own.paused.back()) report.id = own.record.constant({0}).id();
  }
  return own;
}

}  // namespace troupe
