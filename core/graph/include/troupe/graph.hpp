#pragma once

// The expressions that networks, losses and policies are written in. They are recorded once, and then run by
// any back end. docs/graph.md explains them.

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "core/support/activation.hpp"

namespace troupe {

using Shape = std::vector<size_t>;

struct AgentSpec;
struct Clock;
class ModelSpec;
class Schedule;

namespace graph {

class Record;

/// `width()` floats for each row of a batch: a vector in a loss, and of any `shape()` in a network.
/// Arithmetic goes element by element, and broadcasts as NumPy does. It means nothing once the function that
/// was given its `Graph` or `Scope` has returned.
class Value {
 public:
  Value(Record& record, uint32_t id, bool averaged = false)
      : record_(&record), id_(id), averaged_(averaged) {}

  size_t width() const;
  Shape shape() const;

  Record& record() const { return *record_; }
  uint32_t id() const { return id_; }
  /// Whether it came from `mean`.
  bool averaged() const { return averaged_; }

 private:
  Record* record_;
  uint32_t id_;
  bool averaged_;
};

/// A value or a plain number. At least one operand of each operation must be a value.
struct Operand {
  Operand(const Value& value) : value(value) {}
  Operand(double number) : number(number) {}

  std::optional<Value> value;
  double number = 0;
};

Value operator+(const Operand& a, const Operand& b);
Value operator-(const Operand& a, const Operand& b);
Value operator*(const Operand& a, const Operand& b);
Value operator/(const Operand& a, const Operand& b);
Value operator-(const Value& x);

/// These give 1 or 0.
Value operator<(const Operand& a, const Operand& b);
Value operator>(const Operand& a, const Operand& b);
Value equal(const Operand& a, const Operand& b);
/// `a` wherever the condition is not 0, and otherwise `b`.
Value where(const Value& condition, const Operand& a, const Operand& b);

/// 0 below -80 and level above 80, so that it never overflows.
Value exp(const Value& x);
Value log(const Value& x);
Value sin(const Value& x);
Value floor(const Value& x);
Value tanh(const Value& x);
Value sigmoid(const Value& x);
Value relu(const Value& x);
Value elu(const Value& x);
/// With the exact normal distribution.
Value gelu(const Value& x);
Value silu(const Value& x);
Value activate(const Value& x, Activation activation);
Value sqrt(const Value& x);
Value square(const Value& x);
Value abs(const Value& x);
/// In a tie, the gradient goes to `a`.
Value min(const Operand& a, const Operand& b);
Value max(const Operand& a, const Operand& b);
Value clamp(const Value& x, const Operand& low, const Operand& high);
/// Half the square up to `delta`, and linear beyond.
Value huber(const Value& x, double delta);
Value stop_gradient(const Value& x);

// Along an axis within each row. A negative one counts from the end. The first six leave it a size of 1.

Value sum(const Value& x, int axis = -1);
Value average(const Value& x, int axis = -1);
Value highest(const Value& x, int axis = -1);
/// The index of the first of the highest.
Value argmax(const Value& x, int axis = -1);
Value gather(const Value& x, const Value& index);
Value log_sum_exp(const Value& x);
Value log_softmax(const Value& x);
/// In a network, a line of nothing but minus infinity gives zeros.
Value softmax(const Value& x);
Value one_hot(const Value& index, size_t width);
Value slice(const Value& x, size_t first, size_t width = 1, int axis = -1);
Value concatenate(const std::vector<Value>& parts, int axis = -1);

// Only in a network. <troupe/layers.hpp> has the layers that are made of these. An image is [height, width,
// channels], and weights are shaped as in PyTorch.

Value reshape(const Value& x, const Shape& shape);
/// Axis `i` of the result is axis `order[i]` of `x`.
Value transpose(const Value& x, const Shape& order);
Value broadcast(const Value& x, const Shape& shape);
/// Puts `filling` before and after an axis.
Value pad(const Value& x, int axis, size_t before, size_t after, float filling = 0);
/// [..., m, k] times [..., k, n].
Value matmul(const Value& a, const Value& b);
/// On the last axis, with weights [outputs, inputs].
Value linear(const Value& x, const Value& weight, const Operand& bias = 0);
/// The rows of `table` at whole numbers, in one more axis.
Value embedding(const Value& table, const Value& indices);
/// Each line of the last axis over the root of its mean square, times `weight` plus `bias`. If it is
/// `centred`, its mean is subtracted first.
Value normalise(const Value& x, const Operand& weight, const Operand& bias, bool centred = true,
                float epsilon = 1e-5F);

/// Down an image and across it.
struct Extent {
  Extent(size_t both) : height(both), width(both) {}
  Extent(size_t height, size_t width) : height(height), width(width) {}

  size_t height, width;
};

/// How a kernel moves over an image.
struct Window {
  Extent kernel;
  Extent stride = 1;
  Extent before = 0;  ///< The padding above and to the left.
  Extent after = before;
};

/// With weights [channels, input channels, height, width]. It pads with zeros.
Value convolution(const Value& image, const Value& weight, const Operand& bias, const Window& window);
/// The padding is never the highest.
Value max_pool(const Value& image, const Window& window);
/// The padding counts as zeros.
Value average_pool(const Value& image, const Window& window);

// For distributions of returns. For each column of `x`, these are a weighted sum over the columns of
// `others`, of a function of how far `x` is above each. `limit` goes with `x`, and `weights` with `others`.

/// Of that distance, held between 0 and the limit. No gradient passes through it.
Value ramp_sum(const Value& x, const Operand& limit, const Value& others, const Operand& weights);
/// Of its Huber loss, or 0 where `x` is below. A gradient passes only to `x`.
Value huber_sum(const Value& x, const Operand& limit, const Value& others, const Operand& weights);

/// The mean over the minibatch, and over the columns. Each learner has only some of the rows, so a mean can
/// only be scaled, added to other means, minimised and reported.
Value mean(const Value& x);

// Across the rows of a whole batch, and so only in `prepare`. No gradient passes through them.

/// `y[i] = x[i] + factor[i] * y[i + 1]`, from the last row backwards.
Value scan(const Value& x, const Value& factor);
/// `x[i + 1]`, and 0 in the last row.
Value next_row(const Value& x);
/// The mean of each column over the rows where `counted` is not 0.
Value batch_mean(const Value& x, const Value& counted);

/// Which of a run's rollout workers is acting.
struct WorkerRank {
  size_t index = 0;
  size_t count = 1;
};

/// Which weights a network or a tensor is taken at.
enum class At : uint8_t {
  current,
  frozen,  ///< The same, with no gradient for them. One still passes through to the inputs.
  target,  ///< Likewise, at the target network's.
};

/// Which of its two records a network runs, where those differ as under batch norm or dropout.
enum class NetworkMode : uint8_t {
  usual,  ///< Training in a loss, except at `At::target`; otherwise acting.
  acting,
  training,  ///< Only in a loss. Buffers are assigned only by calls that give the weights a gradient.
};

/// Where an expression's inputs come from, and where its results go.
class Graph {
 public:
  Graph(Record& record, const ModelSpec& model, const AgentSpec& agent)
      : record_(record), model_(model), agent_(agent) {}

  const ModelSpec& model() const { return model_; }
  const AgentSpec& agent() const { return agent_; }

  Value constant(double number);
  Value constant(std::vector<float> row);
  /// A number that is looked up anew for each update or action.
  Value scheduled(const Schedule& schedule);
  Value scheduled(std::function<double(const Clock&)> number);
  /// The same in `act`, for a number that differs between rollout workers. One batch may have rows of
  /// several.
  Value scheduled_by_worker(std::function<double(const Clock&, WorkerRank)> number);
  /// One over the number of steps in the minibatch; in `prepare`, in the batch.
  Value step_weight();

  /// Fresh noise for each row: standard normal, or uniform between 0 and 1 without either.
  Value normal(size_t width);
  Value uniform(size_t width);
  /// In `act`: standard normal noise that is correlated over each agent's steps.
  Value pink(size_t width);

  /// A column of the batch, such as `column::reward`, or one that was given to `define`.
  Value column(const std::string& name, size_t width = 1);
  Value observation();
  Value action();
  /// 1 for each allowed choice. An agent without masks has none.
  std::optional<Value> mask();
  /// In a draw from replay.
  Value next_observation();
  std::optional<Value> next_mask();
  /// In a trajectory: 1 for a step, and 0 for the row that closes a segment.
  Value is_step();

  /// The trunk's outputs, or without a trunk the keys of the observation that the policy sees.
  Value features(const Value& observation, At at = At::current);
  /// The same for critics, which may have their own keys and encoder, and a central one the state too.
  Value critic_features(const Value& observation, At at = At::current);
  /// One input, and another for each of the network's concatenations.
  Value network(const std::string& name, const std::vector<Value>& inputs, At at = At::current,
                NetworkMode mode = NetworkMode::usual);
  /// One of the model's tensors, flat.
  Value parameter(const std::string& name, At at = At::current);

  /// Makes a column: in `act` one that is recorded with each step, in `prepare` one for the loss.
  void define(const std::string& name, const Value& value);
  /// Adds to what the optimiser minimises.
  void minimise(const Value& loss);
  /// Logs its mean as a metric.
  void report(const std::string& name, const Value& value);
  /// The size of each row's error, for prioritised replay.
  void prioritise(const Value& error);

 private:
  Record& record_;
  const ModelSpec& model_;
  const AgentSpec& agent_;
};

}  // namespace graph

// The other functions are found through their arguments.
using graph::At;
using graph::concatenate;
using graph::Graph;
using graph::NetworkMode;
using graph::Value;
using graph::Window;
using graph::WorkerRank;

}  // namespace troupe
