#pragma once

#include "core/backends/cpu/layers/network.hpp"
#include "core/export/policy_file.hpp"
#include "core/model/encoder.hpp"

namespace troupe::inference {

/// An exported policy on the SIMD kernels. It never changes, so any number of threads may use it.
class ServedPolicy {
 public:
  struct Scratch {
    fused::Workspace workspace;
    std::vector<fused::Pass> passes;
    std::array<kernels::Matrix, 2> outputs;
    kernels::Matrix inputs, written, encoded, scores;
    std::vector<float> observations, next_states, shifts, logits;
    std::vector<std::byte> packed;
    size_t most_rows = 0;
  };

  struct Request {
    std::span<const std::byte> observations;
    DType type = DType::f32;
    std::span<float> actions;
    std::span<const uint8_t> masks;
    std::span<float> states;
  };

  explicit ServedPolicy(const ExportedPolicy& policy);
  ServedPolicy(const ServedPolicy&) = delete;
  ServedPolicy& operator=(const ServedPolicy&) = delete;

  const AgentSpec& agent() const { return agent_; }
  size_t state_size() const { return model_.trunk().state_size(); }

  /// Grows the scratch, so that `act` need not.
  void make_room(Scratch& scratch, size_t rows) const;
  /// If it throws, the states are as they were.
  void act(const Request& request, Scratch& scratch) const;

 private:
  size_t checked_rows(const Request& request, const Scratch& scratch) const;
  const std::byte* stored(const Request& request, size_t rows, Scratch& scratch) const;
  fused::View features(const std::byte* observations, size_t rows, Scratch& scratch) const;
  const kernels::Matrix& forward(const std::byte* observations, size_t rows, float* states,
                                 Scratch& scratch) const;
  const kernels::Matrix& expected_values(const kernels::Matrix& outputs, size_t rows, Scratch& scratch) const;
  void choose(const kernels::Matrix& outputs, size_t row, std::span<const uint8_t> mask,
              std::span<float> action) const;

  AgentSpec agent_;
  GreedyRule rule_;
  Encoder encoder_;
  ModelSpec model_;
  std::vector<fused::Network> networks_;
};

}  // namespace troupe::inference
