#pragma once

#include <map>
#include <memory>

#include "core/backends/cpu/networks/plan.hpp"
#include "core/model/network_spec.hpp"

namespace troupe::fused {

/// What one call asks of a network.
struct Use {
  bool in_training = false;
  bool reads_pixels = false;
  bool gives_state = false;
  /// The gradients that a backward pass finds, if there is one.
  bool to_weights = false;
  std::vector<bool> to_inputs = {};

  bool descends() const { return to_weights || !to_inputs.empty(); }
  bool operator==(const Use&) const = default;
};

/// By their place in the model's flat buffer, and then whatever else tells them apart.
using PackedWeights = std::map<Shape, std::shared_ptr<Packed>>;

/// A `NetworkSpec` on the SIMD kernels, at one set of weights.
class Network {
 public:
  /// The spec must outlive it.
  explicit Network(const NetworkSpec& spec) : spec_(spec) {}

  /// It stays where it is. If it is new, the network is stale.
  const Plan& plan_for(const Use& use);

  /// Calls `visit(packed, weights)` for all that must be loaded from the model's flat buffer. That must last
  /// until the next load.
  template <class Visit>
  void for_each_packed(const float* parameters, const Visit& visit) {
    for (const auto& [key, packed] : packed_) visit(*packed, parameters + key[0]);
    for (const auto& [use, plan] : plans_) visit(*plan, parameters);
  }

  bool is_stale = true;

 private:
  const NetworkSpec& spec_;
  PackedWeights packed_;
  std::vector<std::pair<Use, std::unique_ptr<Plan>>> plans_;
};

}  // namespace troupe::fused
