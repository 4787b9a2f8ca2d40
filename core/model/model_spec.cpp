#include "core/model/model_spec.hpp"

#include <cmath>
#include <set>

#include <fmt/format.h>

#include "core/kernels/vector_math.hpp"
#include "core/support/error.hpp"
#include "core/support/text.hpp"

namespace troupe {
namespace {

/// A random matrix whose rows, or columns if those are fewer, are orthogonal and `gain` long
/// (Saxe et al. 2014), by Gram and Schmidt's method.
void fill_orthogonal(std::span<float> matrix, size_t rows, float gain, Rng& rng) {
  const size_t columns = matrix.size() / rows;
  const size_t length = std::max(rows, columns);
  std::vector<float> basis(matrix.size());
  for (size_t i = 0; i < std::min(rows, columns); ++i) {
    const std::span<float> vector(&basis[i * length], length);
    float norm = 0;
    while (norm < 1e-2F) {
      for (float& x : vector) x = rng.normal();
      for (size_t j = 0; j < i; ++j) {
        const std::span<const float> earlier(&basis[j * length], length);
        kernels::blend(vector, 1, earlier, -kernels::dot(vector, earlier));
      }
      norm = std::sqrt(kernels::dot(vector, vector));
    }
    for (size_t j = 0; j < length; ++j) {
      vector[j] /= norm;
      matrix[rows <= columns ? i * columns + j : j * columns + i] = gain * vector[j];
    }
  }
}

TrunkSpec trunk_summary(const NetworkSpec& network) {
  return {.inputs = network.inputs(),
          .outputs = network.outputs(),
          .has_layers = !network.empty(),
          .state = network.state_size(),
          .metrics = network.custom ? network.custom->metrics : std::vector<std::string>()};
}

}  // namespace

void ModelSpec::add(NetworkSpec network) {
  if (network.name != TrunkSpec::name) return place(std::move(network));
  trunk_ = trunk_summary(network);
  if (!trunk_.empty()) place(std::move(network));
}

void ModelSpec::add_encoder(NetworkSpec network) {
  encoders_.push_back(network.name);
  place(std::move(network));
}

std::vector<std::string> ModelSpec::encoder_networks() const {
  std::vector<std::string> names = encoders_;
  if (!trunk_.empty()) names.emplace_back(TrunkSpec::name);
  return names;
}

void ModelSpec::add_critic_encoder() {
  if (has_critic_encoder_) return;
  if (trunk_.is_recurrent())
    fail("workers keep only one recurrent state, so the critic must share the policy's");
  for (const std::string& name : encoder_networks()) {
    if (const auto& custom = network(name).custom)
      fail("{} is code, which cannot be copied for the critic", in_quotes(custom->name));
    place(network(name).with_prefix(critic_prefix));
    critic_.networks.push_back(critic_prefix + name);
    has_critic_encoder_ = true;
  }
}

void ModelSpec::add_critic_inputs(const ModelSpec& layers, std::optional<KeyView> view) {
  for (const std::string& name : layers.encoder_networks()) {
    place(layers.network(name).with_prefix(critic_prefix));
    critic_.networks.push_back(critic_prefix + name);
  }
  critic_.view = std::move(view);
  critic_.outputs = layers.trunk().outputs + (trunk_.is_recurrent() ? trunk_.outputs : 0);
  has_critic_encoder_ = critic_.has_own_inputs = true;
}

std::optional<KeyView> ModelSpec::leave_out_other_keys() {
  if (!policy_view) return {};
  critic_.lacks_inputs = critic_.has_own_inputs;
  observation = policy_view->space;
  return std::exchange(policy_view, std::nullopt);
}

size_t ModelSpec::critic_features() const {
  return (critic_.has_own_inputs ? critic_.outputs : trunk_.outputs) + critic_state_size;
}

void ModelSpec::place(NetworkSpec network) {
  if (network.empty()) fail("the network {} has no layers", in_quotes(network.name));
  if (find_network(network.name)) fail("the model has two networks called {}", in_quotes(network.name));
  if (network.state_size() > 0 && network.name != TrunkSpec::name)
    fail("the network {} is recurrent, and workers keep only the trunk's state", in_quotes(network.name));
  // A custom layer has added its tensors already.
  const size_t first = network.custom ? network.custom->first_tensor : tensors_.size();
  network.offset = first < tensors_.size() ? tensors_[first].offset : size_;
  network.first_tensor = tensors_.size();
  for (TensorSpec& tensor : network.tensors) {
    tensor.offset = size_;
    add_tensor(tensor.name, tensor.shape, tensor.initial, tensor.is_buffer);
    tensors_.back().rows = tensor.rows;
  }
  network.size = size_ - network.offset;
  networks_.push_back(std::move(network));
}

void ModelSpec::add_mlp(const std::string& name, std::vector<size_t> widths, Activation activation,
                        float output_gain) {
  NetworkSpec network(name, widths.at(0));
  for (size_t i = 1; i + 1 < widths.size(); ++i) network.linear(widths[i]).activate(activation);
  place(network.linear(widths.back(), output_gain));
}

void ModelSpec::add_tensor(std::string name, Shape shape, Initial initial, bool is_buffer) {
  if (std::ranges::count(tensors_, name, &TensorSpec::name) > 0)
    fail("the model has two tensors called {}", in_quotes(name));
  const size_t size = byte_count(DType::u8, shape);
  if (initial.values && initial.values->size() != size)
    fail("the tensor {} has {} numbers, and {} first values", in_quotes(name), size, initial.values->size());
  tensors_.push_back({std::move(name), std::move(shape), size_, size, std::move(initial), is_buffer});
  size_ += size;
}

const NetworkSpec* ModelSpec::find_network(std::string_view name) const {
  const auto found = std::ranges::find(networks_, name, &NetworkSpec::name);
  return found == networks_.end() ? nullptr : &*found;
}

const NetworkSpec& ModelSpec::network(std::string_view name) const {
  const NetworkSpec* found = find_network(name);
  if (!found) fail("the model has no network {}", in_quotes(name));
  return *found;
}

std::string ModelSpec::why_libtorch() const {
  std::set<std::string> reasons;
  for (const NetworkSpec& network : networks_) {
    if (network.custom) reasons.insert("the code of " + in_quotes(network.custom->name));
    for (const ForeignOperation& operation : network.foreign) reasons.insert(operation.name);
  }
  return fmt::format("{}", fmt::join(reasons, ", "));
}

bool ModelSpec::has_training_mode() const {
  return std::ranges::any_of(networks_, &NetworkSpec::has_training_mode);
}

size_t ModelSpec::tensor_index(std::string_view name) const {
  const auto found = std::ranges::find(tensors_, name, &TensorSpec::name);
  if (found == tensors_.end()) fail("the model has no tensor {}", in_quotes(name));
  return static_cast<size_t>(found - tensors_.begin());
}

std::vector<float> ModelSpec::initial_parameters(Rng rng) const {
  std::vector<float> flat(size_);
  for (const TensorSpec& tensor : tensors_) {
    const std::span<float> values(&flat[tensor.offset], tensor.size);
    if (tensor.initial.gain > 0) {
      fill_orthogonal(values, tensor.shape[0], tensor.initial.gain, rng);
    } else if (tensor.initial.values) {
      std::ranges::copy(*tensor.initial.values, values.begin());
    } else {
      std::ranges::fill(values, tensor.initial.constant);
      for (float& value : values.first(tensor.initial.deviation == 0 ? 0 : tensor.size))
        value += tensor.initial.deviation * rng.normal();
    }
    for (size_t at = 0; tensor.rows == RowRule::unit && at < tensor.size; at += tensor.shape[1])
      kernels::to_unit_length(values.subspan(at, tensor.shape[1]));
  }
  return flat;
}

Batch ModelSpec::name_tensors(const Array& flat) const {
  Batch named;
  for (const TensorSpec& tensor : tensors_) {
    named.add(tensor.name, flat.part(tensor.offset * sizeof(float), DType::f32, tensor.shape));
  }
  return named;
}

Array ModelSpec::flatten(const Batch& tensors) const {
  // Checked first: the model may come from a file, and be far larger than what was saved.
  std::vector<std::span<const float>> values;
  for (const TensorSpec& tensor : tensors_) {
    const Array* saved = tensors.find(tensor.name);
    if (!saved) fail("the model needs a tensor {}, and none was saved", in_quotes(tensor.name));
    if (saved->shape() != tensor.shape) {
      fail("the model needs {} to have shape [{}], and it was saved with [{}]", in_quotes(tensor.name),
           fmt::join(tensor.shape, ", "), fmt::join(saved->shape(), ", "));
    }
    values.push_back(saved->view<float>());
  }
  if (tensors.columns().size() != tensors_.size()) {
    fail("the model has {} tensors, and {} were saved", tensors_.size(), tensors.columns().size());
  }
  Array flat(DType::f32, {size_});
  for (size_t i = 0; i < values.size(); ++i)
    std::ranges::copy(values[i], flat.edit<float>().subspan(tensors_[i].offset).begin());
  return flat;
}

std::vector<std::string> ModelSpec::describe() const {
  std::vector<std::string> lines;
  lines.reserve(networks_.size());
  for (const NetworkSpec& network : networks_) lines.push_back(network.describe());
  for (const TensorSpec& tensor : tensors_) {
    const auto describes = [&](const NetworkSpec& network) {
      return tensor.offset - network.offset < network.size && !network.custom;
    };
    if (std::ranges::none_of(networks_, describes))
      lines.push_back(fmt::format("{}: [{}]", tensor.name, fmt::join(tensor.shape, ", ")));
  }
  return lines;
}

}  // namespace troupe
