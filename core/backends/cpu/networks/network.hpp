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

/// A copy of some weights, arranged for a kernel.
class Packed {
 public:
  virtual ~Packed() = default;
  virtual void load(const float* weights) = 0;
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

  /// Takes the weights from the model's flat buffer, which must last until the next call.
  void load(const float* parameters);

  bool is_stale = true;

 private:
  const NetworkSpec& spec_;
  PackedWeights packed_;
  std::vector<std::pair<Use, std::unique_ptr<Plan>>> plans_;
};

}  // namespace troupe::fused
