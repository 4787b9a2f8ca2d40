#include "core/backends/torch/operations.hpp"

#include "core/kernels/lines.hpp"

namespace troupe::graph {
namespace {

/// Row `i` becomes row `i + by`, with zeros at the end.
at::Tensor shifted(const at::Tensor& x, int64_t by) {
  return at::constant_pad_nd(x.slice(0, by), {0, 0, 0, by});
}

/// Each round doubles the rows that a term has been carried over.
at::Tensor scanned(at::Tensor x, at::Tensor factor) {
  for (int64_t by = 1; by < x.size(0); by *= 2) {
    x = at::addcmul(x, factor, shifted(x, by));
    factor = factor * shifted(factor, by);
  }
  return x;
}

at::Tensor counted_mean(const at::Tensor& x, const at::Tensor& counted) {
  return (at::where(counted, x, 0).sum(0, /*keepdim=*/false, at::kDouble) / counted.sum().clamp_min(1))
      .to(at::kFloat);
}

at::Tensor sum_pairs(Op op, const at::Tensor& x, const at::Tensor& limit, const at::Tensor& others,
                     const at::Tensor& weights) {
  const at::Tensor excess = x.unsqueeze(-1) - others.unsqueeze(-2);
  const at::Tensor held = at::minimum(excess.detach().clamp_min(0), limit.unsqueeze(-1));
  return (weights.unsqueeze(-2) * (op == Op::ramp_sum ? held : held * (excess - 0.5 * held))).sum(-1);
}

at::Tensor activated(const at::Tensor& x, Activation activation) {
  // clang-format off
  switch (activation) {
    case Activation::tanh: return x.tanh();
    case Activation::relu: return x.relu();
    case Activation::elu: return at::elu(x);
    case Activation::gelu: return at::gelu(x);
    case Activation::silu: return at::silu(x);
    case Activation::sigmoid: return x.sigmoid();
    case Activation::none: break;
  }
  // clang-format on
  return x;
}

/// As `kernels::mix_bits`, in whole numbers of 64 bits.
at::Tensor mixed(at::Tensor x) {
  constexpr int64_t low = 0xFFFFFFFF;
  const auto fold = [](const at::Tensor& y, int by) { return y.bitwise_xor(y.bitwise_right_shift(by)); };
  x = (fold(x.bitwise_and(low), 16) * int64_t{0x85EBCA6B}).bitwise_and(low);
  return fold((fold(x, 13) * int64_t{0xC2B2AE35}).bitwise_and(low), 16);
}

class Evaluation {
 public:
  Evaluation(const Record& record, Id id, std::span<const at::Tensor> values, int64_t rows)
      : record_(record), id_(id), node_(record[id]), values_(values), rows_(rows) {}

  at::Tensor result(const Outside& outside) const {
    // clang-format off
    switch (node_.op) {
      case Op::exp: return at::where(x(0) < -80, 0, x(0).clamp(-80, 80).exp());
      case Op::log: return x(0).log();
      case Op::sqrt: return x(0).sqrt();
      case Op::sin: return x(0).sin();
      case Op::floor: return x(0).detach().floor();
      case Op::activate: return activated(x(0), node_.activation());
      case Op::add: return aligned(0) + aligned(1);
      case Op::subtract: return aligned(0) - aligned(1);
      case Op::multiply: return aligned(0) * aligned(1);
      case Op::divide: return aligned(0) / aligned(1);
      case Op::less: return (aligned(0) < aligned(1)).to(at::kFloat);
      case Op::equal: return (aligned(0) == aligned(1)).to(at::kFloat);
      case Op::where: return at::where(aligned(0) != 0, aligned(1), aligned(2));
      case Op::ramp_sum: case Op::huber_sum: return sum_pairs(node_.op, x(0), x(1), x(2), x(3));
      case Op::sum: return x(0).sum(axis(), /*keepdim=*/true);
      case Op::highest: return x(0).gather(axis(), x(0).argmax(axis(), /*keepdim=*/true));
      case Op::argmax: return x(0).argmax(axis(), /*keepdim=*/true).to(at::kFloat);
      case Op::slice: return x(0).narrow(axis(), signed_size(node_.index), signed_size(node_.shape[node_.axis()]));
      case Op::concatenate: return joined();
      case Op::spread: case Op::broadcast: return aligned(0).expand(sizes(node_.shape));
      case Op::stop_gradient: return x(0).detach();
      case Op::reshape: return x(0).reshape(sizes(node_.shape));
      case Op::transpose: return transposed();
      case Op::scan: return scanned(x(0).detach(), x(1).detach());
      case Op::next_row: return shifted(x(0).detach(), 1);
      case Op::batch_mean: return counted_mean(x(0).detach(), x(1) != 0);
      case Op::total: return x(0).sum_to_size(signed_shape(node_.shape));
      case Op::linear: return at::linear(x(0), x(1), x(2));
      case Op::convolution: case Op::max_pool: case Op::average_pool: return over_windows();
      case Op::normalise: return normalised();
      case Op::softmax: return softened();
      case Op::matmul: return at::matmul(x(0), x(1));
      case Op::embedding: return at::embedding(x(0), x(1).detach().to(at::kLong));
      case Op::random: return drawn();
      case Op::constant: case Op::scheduled: case Op::weight: case Op::parameter: case Op::column:
      case Op::observation: case Op::pixels: case Op::state: case Op::noise: case Op::argument: case Op::context:
      case Op::network: case Op::next_state: case Op::custom_metric: case Op::lstm: case Op::gru: case Op::custom:
      case Op::foreign:
        return outside(id_);
      case Op::output_gradient: case Op::activate_to_input: case Op::backward: case Op::backward_part:
      case Op::linear_to_input: case Op::linear_to_weight: case Op::convolution_to_input:
      case Op::convolution_to_weight: case Op::embedding_to_table: case Op::normalise_to_input:
      case Op::normalise_to_weight: case Op::pool_to_input: case Op::softmax_to_input: case Op::cell_to_gates:
      case Op::hidden_before:
        break;
    }
    // clang-format on
    fail("libtorch takes no {}, since autograd finds its gradients", traits_of(node_.op).name);
  }

 private:
  const at::Tensor& x(size_t i) const { return values_[node_.inputs[i]]; }
  const Node& input(size_t i) const { return record_[node_.inputs[i]]; }
  int64_t axis() const { return signed_size(node_.axis()) - std::ssize(node_.shape); }

  /// With the rows first, if the node has any.
  std::vector<int64_t> sizes(const Shape& shape) const {
    std::vector<int64_t> all = signed_shape(shape);
    if (!node_.uniform) all.insert(all.begin(), rows_);
    return all;
  }

  /// With its rows where the node has them.
  at::Tensor aligned(size_t i) const {
    at::Tensor own = x(i);
    while (!input(i).uniform && own.dim() <= std::ssize(node_.shape)) own = own.unsqueeze(1);
    return own;
  }

  at::Tensor joined() const {
    std::vector<at::Tensor> parts;
    parts.reserve(node_.inputs.size());
    for (size_t i = 0; i < node_.inputs.size(); ++i) parts.push_back(x(i).expand(sizes(input(i).shape)));
    return at::cat(parts, axis());
  }

  at::Tensor transposed() const {
    std::vector<int64_t> order;
    if (!node_.uniform) order.push_back(0);
    for (const size_t own : node_.sizes) order.push_back(signed_size(own) - std::ssize(node_.sizes));
    return x(0).permute(order);
  }

  at::Tensor over_windows() const {
    const auto [kernel, stride, before, after] = node_.window();
    const auto pair = [](const Extent& own) {
      return std::array{signed_size(own.height), signed_size(own.width)};
    };
    // Not channels last: with that, libtorch 2.14's backward pass for a 1 x 1 kernel overruns a buffer on
    // AVX2.
    at::Tensor images =
        x(0).reshape({-1, x(0).size(-3), x(0).size(-2), x(0).size(-1)}).permute({0, 3, 1, 2}).contiguous();
    if (before.height + before.width + after.height + after.width > 0) {
      images = at::constant_pad_nd(
          images, signed_shape(Shape{before.width, after.width, before.height, after.height}),
          node_.op == Op::max_pool ? -INFINITY : 0);
    }
    images = node_.op == Op::convolution ? at::conv2d(images, x(1), x(2), pair(stride))
             : node_.op == Op::max_pool  ? at::max_pool2d(images, pair(kernel), pair(stride))
                                         : at::avg_pool2d(images, pair(kernel), pair(stride));
    return images.permute({0, 2, 3, 1}).reshape(sizes(node_.shape));
  }

  at::Tensor normalised() const {
    const float epsilon = node_.values[0];
    if (node_.index != 0) return at::layer_norm(x(0), {x(0).size(-1)}, x(1), x(2), epsilon);
    return at::addcmul(x(2), x(0) * (x(0).square().mean(-1, /*keepdim=*/true) + epsilon).rsqrt(), x(1));
  }

  at::Tensor softened() const {
    const at::Tensor is_empty = x(0).isneginf().all(-1, /*keepdim=*/true);
    return at::where(is_empty, 0, at::where(is_empty, 0, x(0)).softmax(-1));
  }

  /// As `seed_of` and `kernels::fill_uniform`.
  at::Tensor drawn() const {
    constexpr int64_t step = kernels::golden_step;
    const at::Tensor bits = (x(0) * 0x1p23).to(at::kLong);
    const at::Tensor seeds = mixed(
        mixed(bits.narrow(1, 0, 1) + signed_size(node_.index % (1ULL << 31)) * step) + bits.narrow(1, 1, 1));
    const at::Tensor numbers = mixed(seeds + at::arange(signed_size(node_.width), bits.options()) * step);
    return (numbers.bitwise_right_shift(8).to(at::kFloat) * 0x1p-24).view(sizes(node_.shape));
  }

  const Record& record_;
  Id id_;
  const Node& node_;
  std::span<const at::Tensor> values_;
  int64_t rows_;
};

}  // namespace

at::Tensor evaluate(const Record& record, Id id, std::span<const at::Tensor> values, int64_t rows,
                    const Outside& outside) {
  return Evaluation(record, id, values, rows).result(outside);
}

}  // namespace troupe::graph
