#pragma once

#include <troupe/graph.hpp>

#include "core/algorithm/algorithm.hpp"
#include "core/backends/devices.hpp"
#include "core/config/defaults.hpp"
#include "core/data/trajectory.hpp"
#include "core/learner/training.hpp"

namespace troupe {

/// An algorithm whose policy and loss are written on the graph. Beside what is here, it supplies `declare`,
/// `plan` and `model`. The functions that take a `Graph` are called to record it, and not for each update.
class GraphAlgorithm : public Algorithm {
 public:
  /// The action for each row's observation: the greedy one, unless it is to `explore`.
  virtual Value act(Graph& g, bool explore) const = 0;
  /// Defines what `troupe act` shows beside the action.
  virtual void explain(Graph& /*g*/) const {}
  /// Logs what a report should say about how it acts, once for each fragment.
  virtual void log_acting(WorkerRank /*worker*/, const Clock& /*clock*/, Metrics& /*metrics*/) const {}

  virtual Training training() const = 0;
  /// Nobody acts on a trajectory's closing rows, so the columns that `act` defines are 0 there. This defines
  /// those of them that `prepare` needs.
  virtual void close(Graph& /*g*/) const {}
  /// Defines columns over a whole trajectory, such as advantages, before its first update.
  virtual void prepare(Graph& /*g*/) const {}
  virtual void loss(Graph& g) const = 0;

  void check_device(const std::string& device, Backend backend) const override {
    graph::check_device(device, backend);
  }
  std::unique_ptr<Policy> make_policy(const PolicyContext& context) const override;
  std::unique_ptr<Learner> make_learner(const LearnerContext& context) const override;
};

/// The plan of an algorithm that learns once from each round's steps.
DataPlan plan_of_rounds(const Config& config, size_t fragment_steps);

/// What undoes the bias of prioritised replay for each row (Schaul et al. 2016, section 3.4); otherwise 1.
Value importance_weight(Graph& g, const ReplayPlan& replay);

/// The options `model.lstm` and `model.gru`.
struct Recurrence {
  size_t lstm = 0;
  size_t gru = 0;

  /// Also declares `model.sequence_length`.
  void declare(Options& options, size_t& sequence_length);
  /// The same and `model.burn_in`, for an algorithm that learns from replay or a data set.
  void declare(Options& options, ReplayPlan& replay);
  /// Where there is a data set, which has no stored states: longer sequences, and returns of one step.
  void suit_data_set(Defaults& defaults) const;
  /// For an option that has no effect otherwise.
  void require_for(Option& option) const;
  bool active() const { return lstm + gru > 0; }
  size_t state_size() const { return 2 * lstm + gru; }
};

/// A replay table as long as the run, within a million steps and a gigabyte, and of 100,000 steps or more.
void set_replay_defaults(Defaults& defaults, const Recurrence& recurrence = {});

/// Where a simulator has many copies: no more than half a million updates in a run, or eight for each of its
/// steps.
void set_update_ratio_for_many_copies(Defaults& defaults);

/// What usually follows convolutions: one wide layer, and ReLU.
void set_image_defaults(Defaults& defaults);

/// The options `algorithm.epochs` and `algorithm.minibatch_size`.
void declare_epochs(Options& options, size_t& epochs, size_t& minibatch_size);

/// The option `algorithm.normalize_rewards`, for `Training::normalize_rewards`.
void declare_reward_normalisation(Options& options, bool& normalize);
/// Turns it on, unless the user has given a setting that is an amount of the environment's reward.
void set_reward_normalisation_defaults(Defaults& defaults);

/// The option `model.squash`.
void declare_squash(Options& options, bool& squash);

// The models that the options under [model] describe.

/// Starts a model with the trunk that the config and the observation call for, which may be none.
ModelSpec start_model(const Config& config, const AgentSpec& agent, const Recurrence& recurrence = {});
/// The same with the config's hidden layers in the trunk, for heads that are a single layer.
ModelSpec start_model_with_hidden_layers(const Config& config, const AgentSpec& agent,
                                         const Recurrence& recurrence = {});

/// The same for heads that keep their hidden layers, as a critic of actions must. Beside a recurrent layer's
/// outputs they see the observation's own features.
ModelSpec start_model_for_critics(const Config& config, const AgentSpec& agent, const Recurrence& recurrence);

/// Adds an MLP on the trunk's outputs, and on a second input of `extra_inputs` if there are any. It has the
/// config's hidden layers, unless those came before a recurrent layer.
void add_head(ModelSpec& model, const Config& config, const std::string& name, size_t outputs,
              float output_gain, size_t extra_inputs = 0);

/// The options `model.critic_inputs`, `critic_hidden` and `critic_encoder`, and the networks that follow
/// them.
struct CriticOptions {
  std::optional<std::vector<size_t>> hidden;
  bool own_encoder = false;
  std::optional<std::vector<std::string>> inputs = {};

  /// They have no effect while `*shared` is set.
  void declare(Options& options, const bool* shared = nullptr);
  /// Gives the critics their inputs and encoder, if they are to have their own.
  void add_encoder(ModelSpec& model, const Config& config) const;
  /// Like `add_head`, on `Graph::critic_features`.
  void add_critic(ModelSpec& model, const Config& config, const std::string& name, size_t extra_inputs = 0,
                  size_t outputs = 1) const;
};

}  // namespace troupe
