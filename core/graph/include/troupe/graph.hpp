#pragma once

// The expressions that losses and policies are written in. They are recorded once, and then run by either
// executor. docs/graph.md explains them.

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace troupe {

struct AgentSpec;
struct Clock;
class ModelSpec;
class Schedule;

namespace graph {

class Record;

/// `width()` floats for each row of a batch. Arithmetic goes element by element, and a value of width 1 goes
/// with one of any width. It means nothing once the function that was given its `Graph` has returned.
class Value {
 public:
  Value(Record& record, uint32_t id, bool averaged = false)
      : record_(&record), id_(id), averaged_(averaged) {}

  size_t width() const;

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
Value tanh(const Value& x);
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

// Within each row. The first six have width 1.

Value sum(const Value& x);
Value average(const Value& x);
Value highest(const Value& x);
/// The index of the first of the highest.
Value argmax(const Value& x);
Value gather(const Value& x, const Value& index);
Value log_sum_exp(const Value& x);
Value log_softmax(const Value& x);
Value softmax(const Value& x);
Value one_hot(const Value& index, size_t width);
Value slice(const Value& x, size_t first, size_t width = 1);
Value concatenate(const std::vector<Value>& parts);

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

/// Where an expression's inputs come from, and where its results go.
class Graph {
 public:
  explicit Graph(Record& record) : record_(record) {}

  const ModelSpec& model() const;
  const AgentSpec& agent() const;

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

  /// The trunk's outputs, or the observation itself if the model has no trunk.
  Value features(const Value& observation, At at = At::current);
  /// One input, and another for each of the network's concatenations.
  Value network(const std::string& name, const std::vector<Value>& inputs, At at = At::current);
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
};

}  // namespace graph

// The other functions are found through their arguments.
using graph::At;
using graph::concatenate;
using graph::Graph;
using graph::Value;
using graph::WorkerRank;

}  // namespace troupe
