#include "core/backends/torch/executor.hpp"
#include "core/kernels/cells.hpp"

namespace troupe {
namespace {

using graph::signed_size;

std::vector<int64_t> signed_shape(std::span<const size_t> shape) {
  return {shape.begin(), shape.end()};
}

}  // namespace

TorchModel::TorchModel(const ModelSpec& spec, const at::Tensor& flat, Role role) : spec_(spec) {
  for (const TensorSpec& tensor : spec.tensors()) {
    if (signed_size(tensor.offset + tensor.size) > flat.numel()) break;
    at::Tensor view = flat.narrow(0, signed_size(tensor.offset), signed_size(tensor.size))
                          .view(signed_shape(tensor.shape))
                          .detach();
    tensors_.push_back(view.set_requires_grad(role == Role::trained));
  }
  for (const NetworkSpec& network : spec.networks()) {
    const LayerSpec* custom = network.find(LayerSpec::Kind::custom);
    if (!custom || tensors_.empty() || signed_size(network.offset + network.size) > flat.numel()) continue;
    custom_ = custom->make_custom();
    custom_->bind(spec, tensors_);
  }
}

TorchModel::Outputs TorchModel::network(const NetworkSpec& network, std::span<const at::Tensor> inputs,
                                        std::span<const size_t> sequences_by_step) const {
  using enum LayerSpec::Kind;
  Outputs outputs{inputs[0], {}, {}};
  at::Tensor& x = outputs.features;
  if (x.scalar_type() == at::kByte) x = x.to(at::kFloat).mul_(1.0F / 255);
  auto further = inputs.begin();
  for (const LayerSpec& layer : network.layers) {
    const auto own = [&](size_t i) -> const at::Tensor& { return tensors_.at(layer.first_tensor + i); };
    if (layer.kind == convolution) {
      // Not channels last: with that, libtorch 2.14's backward pass for a 1 x 1 kernel overruns a buffer on
      // AVX2.
      if (x.dim() == 2) x = x.unflatten(1, signed_shape(layer.image));
      x = at::conv2d(x, own(0), own(1), signed_size(layer.stride));
    } else {
      x = x.flatten(1);
    }
    if (layer.kind == linear) x = at::linear(x, own(0), own(1));
    if (layer.kind == layer_norm)
      x = at::layer_norm(x, {x.size(1)}, own(0), own(1), kernels::Normalisation::epsilon);
    if (layer.kind == concatenate) x = at::cat({x, *++further}, 1);
    if (layer.kind == lstm) run_lstm(layer, outputs, *++further, sequences_by_step);
    if (layer.kind == custom) run_custom(layer, outputs);
    if (layer.activation != Activation::none)
      x = layer.activation == Activation::relu ? at::relu(x) : at::tanh(x);
  }
  x = x.flatten(1);
  return outputs;
}

TorchModel::Outputs TorchModel::trunk(at::Tensor inputs, const at::Tensor& state,
                                      std::span<const size_t> sequences_by_step) const {
  at::internal::lazy_init_num_threads();
  if (spec_.trunk().empty()) return {std::move(inputs), {}, {}};
  return network(spec_.network(TrunkSpec::name), std::array{std::move(inputs), state}, sequences_by_step);
}

void TorchModel::run_custom(const LayerSpec& layer, Outputs& outputs) const {
  const int64_t rows = outputs.features.size(0);
  if (!custom_) fail("the weights of the model {} are not here", in_quotes(layer.name));
  std::vector<at::Tensor> given = custom_->forward(*this, outputs.features);
  const auto per_row = [&](const at::Tensor& metric) {
    return metric.defined() && metric.dim() == 1 && metric.size(0) == rows;
  };
  if (given.size() != 1 + layer.metrics.size() || given[0].dim() != 2 || given[0].size(0) != rows ||
      given[0].size(1) != signed_size(layer.outputs) ||
      !std::all_of(given.begin() + 1, given.end(), per_row)) {
    fail("the model {} must return its features as [rows, features], and then its {} metrics as [rows]",
         in_quotes(layer.name), layer.metrics.size());
  }
  outputs.features = given[0];
  outputs.metrics.assign(given.begin() + 1, given.end());
}

void TorchModel::run_lstm(const LayerSpec& layer, Outputs& outputs, const at::Tensor& state,
                          std::span<const size_t> sequences_by_step) const {
  // What does not depend on the state is worked out for all the steps at once.
  const at::Tensor driven =
      at::linear(outputs.features, tensors_.at(layer.first_tensor), tensors_.at(layer.first_tensor + 2));
  const at::Tensor recurrent = tensors_.at(layer.first_tensor + 1).t();
  std::vector<int64_t> sizes = signed_shape(sequences_by_step);
  if (sizes.empty()) sizes = {driven.size(0)};

  const int64_t units = signed_size(layer.outputs);
  at::Tensor hidden = state.narrow(1, 0, units);
  at::Tensor cell = state.narrow(1, units, units);
  std::vector<at::Tensor> steps;
  for (const at::Tensor& step : driven.split_with_sizes(sizes)) {
    if (step.size(0) < hidden.size(0)) {
      hidden = hidden.narrow(0, 0, step.size(0));
      cell = cell.narrow(0, 0, step.size(0));
    }
    // In libtorch's order: input, forget, candidate, output.
    const std::vector<at::Tensor> gates = at::addmm(step, hidden, recurrent).chunk(4, 1);
    cell = at::addcmul(gates[1].sigmoid() * cell, gates[0].sigmoid(), gates[2].tanh());
    hidden = steps.emplace_back(gates[3].sigmoid() * cell.tanh());
  }
  outputs.features = at::cat(steps);
  outputs.state = at::cat({hidden, cell}, 1);
}

void share_tensor(const at::Tensor& own, at::Tensor& in_model) {
  const bool is_trained = own.requires_grad() && in_model.requires_grad();
  own.set_requires_grad(is_trained);
  own.set_data(in_model.detach());
  if (is_trained) in_model = own;
}

at::Tensor borrow(const float* data, size_t rows, size_t columns) {
  return borrow({data, rows * columns}).view({signed_size(rows), signed_size(columns)});
}

at::Tensor borrow(std::span<const float> values) {
  return at::from_blob(const_cast<float*>(values.data()), {signed_size(values.size())}, at::kFloat);
}

at::Tensor borrow_transposed(const kernels::Matrix& matrix) {
  return borrow(matrix[0], matrix.rows(), matrix.stride()).narrow(1, 0, signed_size(matrix.columns())).t();
}

void use_threads(size_t count) {
  // The first call on a thread copies the process-wide count, which another actor may have set.
  at::get_num_threads();
  at::set_num_threads(static_cast<int>(count));
}

}  // namespace troupe
