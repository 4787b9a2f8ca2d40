#pragma once

#include <vector>

#include "core/backends/cpu/layers/layer.hpp"
#include "core/support/tandem.hpp"

namespace troupe::fused {

/// One call to a network. It belongs to the caller, so the network keeps nothing, and it is reused, so
/// nothing is allocated once it has seen its largest batch.
struct alignas(64) Pass {
  size_t rows = 0;
  /// One for each of the network's inputs. The first is in rows. They must last until any `backward`.
  std::vector<View> inputs;
  Images images;  ///< In place of the first input, if the first layer is a convolution.
  /// Sequences are packed, with no padding: first every one's first step, longest sequence first, then every
  /// second step, and so on. This has the number that reach each step. If it is empty, each row is a
  /// sequence.
  std::span<const size_t> sequences_by_step;
  View outputs;     ///< In columns padded to whole vectors for a head, and otherwise in rows.
  View next_state;  ///< May be null.
  /// Otherwise no `backward` can follow, and the layers work in the workspace, which is in the cache.
  bool is_kept = true;

  std::vector<LayerPass> layers;
};

/// What a backward pass is given, and where its results go.
struct Gradients {
  View at_outputs;
  float* at_weights = nullptr;  ///< The model's flat gradient, or null to leave the weights out.
  bool add = false;
  std::vector<View> at_inputs;  ///< Null for those that are not wanted.
};

/// What the thread or two that run a network work in. It means nothing between calls.
struct alignas(64) Workspace {
  std::array<Scratch, 2> scratch;
  std::array<Matrix, 2> deltas;
  Matrix compacted;
  std::vector<uint32_t> moving_rows;
};

/// A `NetworkSpec` on the SIMD kernels, with its own copy of the weights.
class Network {
 public:
  /// For inference it holds less, and has no backward pass.
  enum class Use : unsigned char { inference, training, training_to_inputs };

  /// Both must outlive it. Throws if it has a custom layer.
  Network(const ModelSpec& model, const NetworkSpec& spec, Use use);

  /// Takes the weights from the model's flat buffer.
  void load(const float* parameters);

  /// A tandem shares the large layers between its threads, which changes no bit of any result.
  void forward(Pass& pass, Workspace& workspace, Tandem* tandem = nullptr) const;
  /// The pass is of no use afterwards.
  void backward(Pass& pass, const Gradients& gradients, Workspace& workspace, Tandem* tandem = nullptr) const;

 private:
  template <class Work>
  void share(size_t layer, size_t rows, Tandem* tandem, const Work& work) const;
  View top_gradient(Pass& pass, const Gradients& gradients, Workspace& workspace, bool compacts) const;

  const NetworkSpec& spec_;
  std::vector<std::unique_ptr<Layer>> layers_;
  std::vector<size_t> further_;  ///< Which input each layer takes beside the activations, or 0.
  bool only_linear_ = true;      ///< Concatenations aside.
};

}  // namespace troupe::fused
