#pragma once

#include "core/algorithm/policy_spec.hpp"

namespace troupe {

/// A trained policy whose observation has only the keys that it acts by. It explains nothing that needs the
/// others.
struct ActingAlone {
  /// `whole` is the policy's part of `Weights`.
  ActingAlone(PolicySpec policy, const Batch& whole) : spec(std::move(policy)) {
    const std::optional<KeyView> view = spec.model.leave_out_other_keys();
    if (view) spec.agent.observation = view->space;
    for (const auto& [name, array] : whole.columns()) {
      if (!name.starts_with("filter/")) weights.add(name, array);
    }
    weights.add_section("filter", view ? view->own_filter(whole.section("filter")) : whole.section("filter"));
  }

  PolicySpec spec;
  Batch weights;
};

}  // namespace troupe
