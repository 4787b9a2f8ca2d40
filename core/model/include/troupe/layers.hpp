#pragma once

// A layer is a function of a scope, which has its tensors, and of values. `NetworkSpec::add` takes one.
//
//     Value block(const Scope& s, const Value& x) {
//       const Value hidden = gelu(linear(s / "up", layer_norm(s / "norm", x), 1024));
//       return x + linear(s / "down", hidden, x.shape().back());
//     }

#include <functional>
#include <memory>
#include <numbers>

#include <troupe/graph.hpp>

namespace troupe {

class NetworkSpec;

/// A tensor's first values: orthogonal with this gain, or else the given ones, or else normal about a
/// constant.
struct Initial {
  float gain = 0;
  float constant = 0;
  std::shared_ptr<const std::vector<float>> values = {};
  float deviation = 0;
};

/// How the optimiser treats the rows of a matrix.
enum class RowRule : uint8_t {
  usual,
  unit,    ///< Each is scaled to length 1, at the start and after every step.
  sparse,  ///< One without a gradient takes no step, and its moments stay. For the table of one `embedding`.
};

/// The gain that suits ReLU.
inline constexpr float hidden_gain = std::numbers::sqrt2_v<float>;

/// A layer's place in a network. The layer is called twice: to record acting, and to record training.
class Scope {
 public:
  Scope(NetworkSpec& network, graph::Record& record, bool training, std::string name)
      : network_(&network), record_(&record), training_(training), name_(std::move(name)) {}

  /// For a part of the layer, whose tensors are called `NAME.PART.*`.
  Scope operator/(const std::string& part) const;

  /// A trained tensor. The same name gives the same one again.
  Value parameter(const std::string& name, const Shape& shape, const Initial& initial,
                  RowRule rows = RowRule::usual) const;
  /// One that is saved and sent with the weights, and is not trained.
  Value buffer(const std::string& name, const Shape& shape, const Initial& initial) const;
  /// In training: the buffer's value after this update. It must be the same for every row.
  void assign(const Value& buffer, const Value& value) const;

  bool training() const { return training_; }
  Value constant(std::vector<float> row) const;
  /// The network's input `index`.
  Value argument(size_t index) const;
  /// In training: fresh noise between 0 and 1.
  Value uniform(const Shape& shape) const;
  /// In training: the mean over the minibatch's steps and over every axis but the last.
  Value batch_average(const Value& x) const;
  /// In training: the minibatch's steps.
  Value batch_size() const;

  graph::Record& record() const { return *record_; }

 private:
  Value tensor(const std::string& name, const Shape& shape, const Initial& initial, bool is_buffer,
               RowRule rows = RowRule::usual) const;
  Value context() const;

  NetworkSpec* network_;
  graph::Record* record_;
  bool training_;
  std::string name_;
};

// These work on the last axis. Their tensors have PyTorch's names and shapes.

Value linear(const Scope& s, const Value& x, size_t outputs, float gain = hidden_gain);
Value convolution(const Scope& s, const Value& image, size_t channels, const Window& window);
/// For whole numbers below `count`. It adds an axis.
Value embedding(const Scope& s, const Value& indices, size_t count, size_t width);
Value layer_norm(const Scope& s, const Value& x);
Value rms_norm(const Scope& s, const Value& x);
/// Over each of `groups` runs of channels, in all of a row's places.
Value group_norm(const Scope& s, const Value& x, size_t groups);
/// By the minibatch's statistics in training, and otherwise by their running means.
Value batch_norm(const Scope& s, const Value& x, float momentum = 0.1F, float epsilon = 1e-5F);
/// Only in training.
Value dropout(const Scope& s, const Value& x, double rate);

/// Scaled dot-product attention of [..., queries, width] over [..., keys, width] (Vaswani et al. 2017).
/// `allowed` broadcasts to [..., queries, keys]. A query that is allowed no key gets zeros.
Value attend(const Value& queries, const Value& keys, const Value& values,
             const std::optional<Value>& allowed = {});
/// Self-attention among [entities, width], with its projections. `present` is 0 for those to leave out.
Value attention(const Scope& s, const Value& x, size_t heads, const std::optional<Value>& present = {});

/// Along the rows' sequences. `state` is an argument of the network: for an LSTM the hidden state and then
/// the cell's.
Value lstm(const Scope& s, const Value& x, const Value& state);
Value gru(const Scope& s, const Value& x, const Value& state);

/// To a vector. An image goes channel by channel, as in PyTorch.
Value flatten(const Value& x);

/// Makes a layer available as `model.custom`, under every algorithm. It gets the observation: an image with
/// its channels last, a Box in its shape, and anything else as a vector. What it gives goes to the hidden
/// layers.
bool register_layer(const std::string& name, const std::string& summary,
                    std::function<Value(const Scope&, const Value&)> layer);

}  // namespace troupe
