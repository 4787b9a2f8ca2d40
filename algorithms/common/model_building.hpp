#pragma once

#include "core/algorithm/algorithm.hpp"
#include "core/config/config.hpp"

namespace troupe {

/// Starts a model with the trunk that the config and the observation call for, which may be none.
ModelSpec start_model(const Config& config, const AgentSpec& agent, size_t lstm = 0);

/// Adds an MLP on the trunk's outputs and `extra_inputs` more. It has the config's hidden layers,
/// unless those came before an LSTM.
void add_head(ModelSpec& model, const Config& config, const std::string& name, size_t outputs,
              float output_gain, size_t extra_inputs = 0);

/// An algorithm whose loss runs on libtorch, on any device, and on the kernels for plain MLPs.
class TwoBackendAlgorithm : public Algorithm {
 public:
  bool has_fused_path(const ModelSpec& model) const override { return model.trunk().empty(); }
  void check_device(const std::string& device) const final;
};

}  // namespace troupe
