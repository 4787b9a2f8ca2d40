#pragma once

#include "core/backends/cpu/executor.hpp"
#include "core/export/policy_file.hpp"
#include "core/model/encoder.hpp"

namespace troupe::inference {

/// An exported policy on the SIMD kernels. It never changes, so any number of threads may use it, each with a
/// `Scratch` that was made for it.
class ServedPolicy {
 public:
  struct Scratch {
    fused::Runner runner;
    std::map<std::string, std::unique_ptr<graph::Program>, std::less<>> programs;
    std::vector<float> observations, results, next_states;
    std::vector<uint8_t> full_masks;
    std::vector<std::byte> packed;
    size_t most_rows = 0;
  };

  struct Request {
    std::span<const std::byte> observations;
    DType type = DType::f32;
    std::span<float> results;
    std::span<const uint8_t> masks;
    std::span<float> states;
    std::string_view record = ExportedPolicy::greedy;
    Rng* rng = nullptr;  ///< For a record with noise.
  };

  explicit ServedPolicy(ExportedPolicy policy);
  ServedPolicy(const ServedPolicy&) = delete;
  ServedPolicy& operator=(const ServedPolicy&) = delete;

  const AgentSpec& agent() const { return policy_.agent; }
  size_t state_size() const { return policy_.model.trunk().state_size(); }
  /// The numbers that a record gives for a row, or 0 if there is none of that name.
  size_t result_size(std::string_view record) const;

  /// Grows the scratch, so that the greedy action need not.
  void make_room(Scratch& scratch, size_t rows) const;
  /// An action replaces the states, unless it throws.
  void act(const Request& request, Scratch& scratch) const;

 private:
  size_t checked_rows(const Request& request, const Scratch& scratch) const;
  const std::byte* stored(const Request& request, size_t rows, Scratch& scratch) const;
  /// Into the scratch's results and next states.
  void run(const Request& request, const std::byte* observations, size_t rows, Scratch& scratch) const;
  graph::Program& program_for(std::string_view record, Scratch& scratch) const;

  ExportedPolicy policy_;
  Encoder encoder_;
  Array parameters_;
  std::unique_ptr<graph::FusedExecutor> executor_;
};

}  // namespace troupe::inference
