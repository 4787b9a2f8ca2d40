#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "core/config/config.hpp"
#include "core/kernels/matrix.hpp"
#include "core/learning/policy_spec.hpp"

namespace troupe {

using kernels::Matrix;

/// One of a model's networks, for inference on the CPU, with weights of its own.
class Network {
 public:
  virtual ~Network() = default;

  /// Takes the start of the model's flat buffer, which must reach past this network.
  virtual void load(std::span<const float> parameters) = 0;

  /// `inputs` is [rows, inputs]; `outputs` becomes [outputs, rows].
  virtual void forward(const float* inputs, size_t rows, Matrix& outputs) = 0;
};

/// On the policy's backend.
std::unique_ptr<Network> make_network(const PolicySpec& policy, const std::string& name);

/// Adds an MLP with the config's hidden layers and activation.
void add_configured_mlp(ModelSpec& model, const Config& config, const std::string& name, size_t inputs,
                        size_t outputs, float output_gain);

}  // namespace troupe
