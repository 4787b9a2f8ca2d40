#pragma once

#include <memory>
#include <span>
#include <string>

#include "core/algorithm/policy.hpp"
#include "core/kernels/matrix.hpp"

namespace troupe {

using kernels::Matrix;

/// A model's trunk and one of its networks, for inference on the CPU, with weights of its own.
class Network {
 public:
  virtual ~Network() = default;

  /// Takes the start of the model's flat buffer, which must reach past this network.
  virtual void load(std::span<const float> parameters) = 0;

  /// `inputs` is [rows, inputs]; `outputs` becomes [outputs, rows]. A recurrent model reads the
  /// decisions' `states` and writes their `next_states`.
  virtual void forward(const float* inputs, Decisions& decisions, Matrix& outputs) = 0;
};

/// On the policy's backend.
std::unique_ptr<Network> make_network(const PolicySpec& policy, const std::string& name);

}  // namespace troupe
