#include "algorithms/torch/torch_model.hpp"

namespace troupe {
namespace {

int64_t signed_size(size_t size) {
  return static_cast<int64_t>(size);
}

at::Tensor activate(const at::Tensor& x, Activation activation) {
  return activation == Activation::relu ? at::relu(x) : at::tanh(x);
}

}  // namespace

TorchModel::TorchModel(const ModelSpec& spec, const at::Tensor& flat, Role role) : spec_(spec) {
  if (const auto* entry = Registry<CustomModel>::find(spec.trunk().custom)) custom_ = entry->make();
  for (const TensorSpec& tensor : spec.tensors()) {
    if (signed_size(tensor.offset + tensor.size) > flat.numel()) break;
    const std::vector<int64_t> shape(tensor.shape.begin(), tensor.shape.end());
    at::Tensor view =
        flat.narrow(0, signed_size(tensor.offset), signed_size(tensor.size)).view(shape).detach();
    tensors_.push_back(view.set_requires_grad(role == Role::trained));
  }
}

TorchModel::Trunk TorchModel::trunk(at::Tensor inputs, const at::Tensor& state,
                                    std::span<const size_t> sequences_by_step) const {
  // An actor may have moved to a thread that libtorch has not seen, where BLAS would use every core.
  at::internal::lazy_init_num_threads();
  const TrunkSpec& described = spec_.trunk();
  Trunk trunk{std::move(inputs), {}, {}};
  if (!described.strides.empty()) {
    at::Tensor x =
        trunk.features.unflatten(1, std::vector<int64_t>(described.image.begin(), described.image.end()));
    // The convolutions' tensors come first in the model.
    for (size_t i = 0; i < described.strides.size(); ++i) {
      x = at::relu(
          at::conv2d(x, tensors_.at(2 * i), tensors_.at(2 * i + 1), signed_size(described.strides[i])));
    }
    trunk.features = x.flatten(1);
  }
  if (custom_) run_custom(trunk);
  if (described.lstm > 0) run_lstm(trunk, state, sequences_by_step);
  return trunk;
}

void TorchModel::run_custom(Trunk& trunk) const {
  const TrunkSpec& described = spec_.trunk();
  const int64_t rows = trunk.features.size(0);
  std::vector<at::Tensor> outputs = custom_->forward(*this, trunk.features);
  const auto per_row = [&](const at::Tensor& metric) {
    return metric.defined() && metric.dim() == 1 && metric.size(0) == rows;
  };
  if (outputs.size() != 1 + described.metrics.size() || outputs[0].dim() != 2 || outputs[0].size(0) != rows ||
      !std::all_of(outputs.begin() + 1, outputs.end(), per_row)) {
    fail("the model {} must return its features as [rows, features], and then its {} metrics as [rows]",
         in_quotes(described.custom), described.metrics.size());
  }
  trunk.features = outputs[0];
  trunk.metrics.assign(outputs.begin() + 1, outputs.end());
}

void TorchModel::run_lstm(Trunk& trunk, const at::Tensor& state,
                          std::span<const size_t> sequences_by_step) const {
  at::Tensor x = trunk.features;
  if (const MlpSpec* body = spec_.find_mlp("body")) x = activate(mlp(*body, x), body->activation);
  // What does not depend on the state is worked out for all the steps at once.
  const at::Tensor driven = at::linear(x, tensor("lstm.input"), tensor("lstm.bias"));
  const at::Tensor recurrent = tensor("lstm.recurrent").t();
  std::vector<int64_t> sizes(sequences_by_step.begin(), sequences_by_step.end());
  if (sizes.empty()) sizes = {x.size(0)};

  const int64_t units = signed_size(spec_.trunk().lstm);
  at::Tensor hidden = state.narrow(1, 0, units);
  at::Tensor cell = state.narrow(1, units, units);
  std::vector<at::Tensor> outputs;
  for (const at::Tensor& step : driven.split_with_sizes(sizes)) {
    if (step.size(0) < hidden.size(0)) {
      hidden = hidden.narrow(0, 0, step.size(0));
      cell = cell.narrow(0, 0, step.size(0));
    }
    // In libtorch's order: input, forget, candidate, output.
    const std::vector<at::Tensor> gates = at::addmm(step, hidden, recurrent).chunk(4, 1);
    cell = at::addcmul(gates[1].sigmoid() * cell, gates[0].sigmoid(), gates[2].tanh());
    hidden = outputs.emplace_back(gates[3].sigmoid() * cell.tanh());
  }
  trunk.features = at::cat(outputs);
  trunk.state = at::cat({hidden, cell}, 1);
}

at::Tensor TorchModel::mlp(const MlpSpec& mlp, at::Tensor inputs) const {
  at::Tensor x = std::move(inputs);
  for (size_t i = 0; i < mlp.layers(); ++i) {
    if (i > 0) x = activate(x, mlp.activation);
    x = at::linear(x, tensors_.at(mlp.first_tensor + 2 * i), tensors_.at(mlp.first_tensor + 2 * i + 1));
  }
  return x;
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
