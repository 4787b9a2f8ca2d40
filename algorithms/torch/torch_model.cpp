#include "algorithms/torch/torch_model.hpp"

namespace troupe {
namespace {

int64_t signed_size(size_t size) {
  return static_cast<int64_t>(size);
}

}  // namespace

TorchModel::TorchModel(const ModelSpec& spec, const at::Tensor& flat, Role role) : spec_(spec) {
  for (const TensorSpec& tensor : spec.tensors()) {
    if (signed_size(tensor.offset + tensor.size) > flat.numel()) break;
    const std::vector<int64_t> shape(tensor.shape.begin(), tensor.shape.end());
    at::Tensor view =
        flat.narrow(0, signed_size(tensor.offset), signed_size(tensor.size)).view(shape).detach();
    tensors_.push_back(view.set_requires_grad(role == Role::trained));
  }
}

at::Tensor TorchModel::mlp(const MlpSpec& mlp, at::Tensor inputs) const {
  at::Tensor x = std::move(inputs);
  for (size_t i = 0; i < mlp.layers(); ++i) {
    if (i > 0) x = mlp.activation == Activation::relu ? at::relu(x) : at::tanh(x);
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
