#include <map>

#include "core/backends/torch/executor.hpp"

namespace troupe {
namespace {

using graph::Op;
using graph::signed_shape;
using graph::signed_size;

/// Gives the hidden state after each step, and leaves the whole state after the last.
at::Tensor run_cell(std::span<const at::Tensor> inputs, std::span<const size_t> sequences_by_step,
                    at::Tensor& state) {
  const bool is_gru = inputs.size() == 4;
  const at::Tensor driven = inputs[0].flatten(1), recurrent = inputs[2].t();
  std::vector<int64_t> sizes = signed_shape(sequences_by_step);
  if (sizes.empty()) sizes = {driven.size(0)};

  const int64_t units = recurrent.size(0);
  at::Tensor hidden = inputs[1].narrow(1, 0, units), cell = inputs[1].narrow(1, is_gru ? 0 : units, units);
  std::vector<at::Tensor> steps;
  for (const at::Tensor& step : driven.split_with_sizes(sizes)) {
    if (step.size(0) < hidden.size(0)) {
      hidden = hidden.narrow(0, 0, step.size(0));
      cell = cell.narrow(0, 0, step.size(0));
    }
    const std::vector<at::Tensor> gates =
        at::addmm(is_gru ? inputs[3].flatten() : step, hidden, recurrent).split(units, 1);
    if (is_gru) {
      const std::vector<at::Tensor> given = step.split(units, 1);
      const at::Tensor candidate = at::addcmul(given[2], (given[0] + gates[0]).sigmoid(), gates[2]).tanh();
      hidden = at::lerp(candidate, hidden, (given[1] + gates[1]).sigmoid());
    } else {
      // In libtorch's order: input, forget, candidate, output.
      cell = at::addcmul(gates[1].sigmoid() * cell, gates[0].sigmoid(), gates[2].tanh());
      hidden = gates[3].sigmoid() * cell.tanh();
    }
    steps.push_back(hidden);
  }
  state = is_gru ? hidden : at::cat({hidden, cell}, 1);
  return at::cat(steps);
}

}  // namespace

/// What networks need beside the tensors.
struct TorchModel::Prepared {
  std::map<const graph::Node*, at::Tensor> constants;
  std::map<const NetworkSpec*, std::vector<graph::ForeignCall>> calls;
};

TorchModel::TorchModel(const ModelSpec& spec, const at::Tensor& flat, Role role)
    : spec_(spec), prepared_(std::make_shared<Prepared>()) {
  for (const TensorSpec& tensor : spec.tensors()) {
    if (signed_size(tensor.offset + tensor.size) > flat.numel()) break;
    at::Tensor view = flat.narrow(0, signed_size(tensor.offset), signed_size(tensor.size))
                          .view(signed_shape(tensor.shape))
                          .detach();
    tensors_.push_back(view.set_requires_grad(role == Role::trained));
  }
  for (const NetworkSpec& network : spec.networks()) {
    if (tensors_.empty() || signed_size(network.offset + network.size) > flat.numel()) continue;
    for (const bool in_training : {false, true}) {
      for (const graph::Node& node : network.record(in_training).nodes()) {
        if (node.op == Op::constant)
          prepared_->constants[&node] = borrow(node.values).view(signed_shape(node.shape)).to(flat.device());
      }
    }
    for (const ForeignOperation& operation : network.foreign)
      prepared_->calls[&network].emplace_back(operation.call);
    if (!network.custom) continue;
    custom_ = network.custom->make();
    custom_->bind(spec, tensors_);
  }
}

TorchModel::Outputs TorchModel::network(const NetworkSpec& network, std::span<const at::Tensor> inputs,
                                        std::span<const size_t> sequences_by_step, bool in_training) const {
  const graph::Record& record = network.record(in_training);
  const int64_t rows = inputs[0].size(0);
  std::vector<at::Tensor> values(record.size());
  Outputs outputs;
  const auto outside = [&](graph::Id id) -> at::Tensor {
    const graph::Node& node = record[id];
    if (node.op == Op::constant) return prepared_->constants.at(&node);
    if (node.op == Op::context) return inputs.back();
    if (node.op == Op::next_state) return outputs.state;
    if (node.op == Op::parameter) {
      const at::Tensor& tensor = tensors_.at(network.first_tensor + node.index);
      return node.differentiable ? tensor : tensor.detach();
    }
    if (node.op == Op::argument) {
      const at::Tensor& given = inputs[node.index];
      return given.scalar_type() == at::kByte ? given.to(at::kFloat).mul_(1.0F / 255) : given;
    }
    std::vector<at::Tensor> own;
    own.reserve(node.inputs.size());
    for (const graph::Id input : node.inputs) own.push_back(values[input]);
    if (node.op == Op::custom) return run_custom(network.custom.value(), own[0], outputs);
    if (node.op != Op::foreign) return run_cell(own, sequences_by_step, outputs.state);
    std::vector<int64_t> shape = signed_shape(node.shape);
    if (!node.uniform) shape.insert(shape.begin(), rows);
    return prepared_->calls.at(&network).at(node.index)(own, rows).reshape(shape);
  };
  const std::vector<bool> needed = record.needed();
  for (graph::Id id = 0; id < record.size(); ++id) {
    if (needed[id]) values[id] = graph::evaluate(record, id, values, rows, outside);
  }
  outputs.features = values[record.outputs[0].id];
  for (const auto& [tensor, id] : record.assignments)
    outputs.changes.emplace_back(network.first_tensor + tensor, values[id]);
  return outputs;
}

TorchModel::Outputs TorchModel::trunk(at::Tensor inputs, const at::Tensor& state,
                                      std::span<const size_t> sequences_by_step) const {
  at::internal::lazy_init_num_threads();
  if (spec_.trunk().empty()) return {std::move(inputs), {}, {}};
  return network(spec_.network(TrunkSpec::name), std::array{std::move(inputs), state}, sequences_by_step);
}

at::Tensor TorchModel::run_custom(const CustomLayer& layer, const at::Tensor& inputs,
                                  Outputs& outputs) const {
  const int64_t rows = inputs.size(0);
  if (!custom_) fail("the weights of the model {} are not here", in_quotes(layer.name));
  std::vector<at::Tensor> given = custom_->forward(*this, inputs);
  const auto per_row = [&](const at::Tensor& metric) {
    return metric.defined() && metric.dim() == 1 && metric.size(0) == rows;
  };
  if (given.size() != 1 + layer.metrics.size() || given[0].dim() != 2 || given[0].size(0) != rows ||
      given[0].size(1) != signed_size(layer.outputs) ||
      !std::all_of(given.begin() + 1, given.end(), per_row)) {
    fail("the model {} must return its features as [rows, features], and then its {} metrics as [rows]",
         in_quotes(layer.name), layer.metrics.size());
  }
  outputs.metrics.assign(given.begin() + 1, given.end());
  return given[0];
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
