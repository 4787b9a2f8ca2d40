#pragma once

#include <span>
#include <string>
#include <vector>

#include "core/data/batch.hpp"
#include "core/model/key_view.hpp"
#include "core/model/network_spec.hpp"
#include "core/support/rng.hpp"

namespace troupe {

/// Which executor runs a model: the SIMD kernels, libtorch, or generated kernels on a GPU.
enum class Backend : uint8_t { fused, torch, cuda };

/// The network called `trunk`, if a model has one, lies between the observation and its other networks,
/// which share it. This sums it up.
struct TrunkSpec {
  static constexpr const char* name = "trunk";

  size_t inputs = 0;
  size_t outputs = 0;  ///< The inputs again, if there is no trunk.
  bool has_layers = false;
  size_t state = 0;                  ///< For an LSTM the hidden state, and then the cell's.
  std::vector<std::string> metrics;  ///< Those that its custom layer returns.
  bool has_hidden_layers = true;     ///< Then the heads on a recurrent one have none.
  bool embeds_choices = false;       ///< Whether it takes the indices that `Space::largest_one_hot` leaves.

  bool empty() const { return !has_layers; }
  bool is_recurrent() const { return state > 0; }
  size_t state_size() const { return state; }
};

/// How a model's outputs become its greedy action, for a run that takes over its policy. The first outputs of
/// the network are the scores of the choices, or else the action itself.
struct GreedyRule {
  std::string network;
  bool squashed = false;  ///< Whether a continuous action passes through tanh.
  /// With these, each choice has a logit for each of them, and its score is their expected value.
  std::vector<float> atoms = {};
  /// With atoms: one more set of logits follows. It is added to every choice's, less the mean of those.
  bool dueling = false;

  /// The outputs that the action depends on.
  size_t outputs_for(size_t scores) const {
    return atoms.empty() ? scores : (scores + (dueling ? 1 : 0)) * atoms.size();
  }
};

/// Named networks and tensors, laid out in one flat buffer.
class ModelSpec {
 public:
  /// For parameter groups: the image leaves' encoders together with the trunk, and the critics' copy of them.
  static constexpr const char* encoder_part = "encoder";
  static constexpr const char* critic_encoder_part = "critic_encoder";
  /// The first of those if the critics have their own, and otherwise nothing.
  static constexpr const char* policy_encoder_part = "policy_encoder";
  /// The column that a central critic takes: `global_state`, standardised.
  static constexpr const char* critic_state_column = "critic_state";
  /// What the names in that copy start with.
  static constexpr const char* critic_prefix = "critic_";

  /// Gives its tensors their places. A trunk with no layers only says how wide the observation is.
  void add(NetworkSpec network);
  /// For the next of the observation's image leaves. What they all give, and then the observation's other
  /// numbers, are the trunk's inputs.
  void add_encoder(NetworkSpec network);
  /// Linear layers with an activation between them. `widths` are those of the inputs, each hidden layer and
  /// the outputs. `output_gain` scales the last layer's initial weights. It is never the trunk, whatever its
  /// name.
  void add_mlp(const std::string& name, std::vector<size_t> widths, Activation activation, float output_gain);
  void add_tensor(std::string name, Shape shape, Initial initial, bool is_buffer = false);
  /// Gives critics a copy of the encoders and the trunk, for `Graph::critic_features`. It does so only once.
  void add_critic_encoder();
  /// Gives critics inputs of their own instead: the `view`, or with none the whole observation, through
  /// the encoders and the trunk of `layers`. They also get a recurrent policy's features.
  void add_critic_inputs(const ModelSpec& layers, std::optional<KeyView> view);
  /// Makes it a model of an observation that has only the policy's keys. Returns the view that it had.
  std::optional<KeyView> leave_out_other_keys();
  /// Says that acting needs only what has been added so far. Workers are sent nothing else.
  void end_acting_part() { acting_size_ = size_; }

  TrunkSpec& trunk() { return trunk_; }
  const TrunkSpec& trunk() const { return trunk_; }

  size_t size() const { return size_; }
  size_t acting_size() const { return acting_size_; }
  std::span<const TensorSpec> tensors() const { return tensors_; }
  std::span<const NetworkSpec> networks() const { return networks_; }

  const std::vector<std::string>& encoders() const { return encoders_; }
  /// Those, and the trunk if there is one.
  std::vector<std::string> encoder_networks() const;
  bool has_critic_encoder() const { return has_critic_encoder_; }
  bool has_critic_inputs() const { return critic_.has_own_inputs; }
  /// Whether those are not in its observation any more.
  bool lacks_critic_inputs() const { return critic_.lacks_inputs; }
  const std::optional<KeyView>& critic_view() const {
    return critic_.has_own_inputs ? critic_.view : policy_view;
  }
  /// The critics' own encoders, and then any trunk of theirs.
  const std::vector<std::string>& critic_networks() const { return critic_.networks; }
  /// The width of `Graph::critic_features`.
  size_t critic_features() const;

  /// Null if the model has no such part.
  const NetworkSpec* find_network(std::string_view name) const;
  const NetworkSpec& network(std::string_view name) const;
  /// What of it only libtorch can run, or nothing.
  std::string why_libtorch() const;
  bool needs_libtorch() const { return !why_libtorch().empty(); }
  bool has_training_mode() const;
  size_t tensor_index(std::string_view name) const;
  const TensorSpec& tensor(std::string_view name) const { return tensors_[tensor_index(name)]; }

  std::vector<float> initial_parameters(Rng rng) const;

  /// A flat buffer as named tensors that share its bytes.
  Batch name_tensors(const Array& flat) const;
  /// The reverse. Throws if a tensor is missing or has another shape.
  Array flatten(const Batch& tensors) const;

  /// A line for each part.
  std::vector<std::string> describe() const;

  GreedyRule greedy;
  bool has_torch_encoder = false;
  std::optional<Space> observation;    ///< All of it. `start_model` sets it.
  std::optional<KeyView> policy_view;  ///< What `Graph::features` takes of that, unless it takes all.
  size_t critic_state_size = 0;        ///< What a central critic sees beside it.

 private:
  struct CriticSide {
    std::vector<std::string> networks;
    bool has_own_inputs = false;
    bool lacks_inputs = false;
    std::optional<KeyView> view;
    size_t outputs = 0;
  };

  void place(NetworkSpec network);

  TrunkSpec trunk_;
  std::vector<TensorSpec> tensors_;
  std::vector<NetworkSpec> networks_;
  std::vector<std::string> encoders_;
  CriticSide critic_;
  size_t size_ = 0;
  size_t acting_size_ = 0;
  bool has_critic_encoder_ = false;
};

}  // namespace troupe
