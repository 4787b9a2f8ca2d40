#include "core/model/model_spec.hpp"

#include <cmath>
#include <numbers>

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

}  // namespace

void ModelSpec::add_mlp(const std::string& name, std::vector<size_t> widths, Activation activation,
                        float output_gain) {
  const MlpSpec& mlp =
      mlps_.emplace_back(MlpSpec{name, std::move(widths), activation, tensors_.size(), size_});
  for (size_t i = 0; i < mlp.layers(); ++i) {
    const float gain = i + 1 == mlp.layers() ? output_gain : std::numbers::sqrt2_v<float>;
    add_tensor(fmt::format("{}.{}.weight", name, i), {mlp.widths[i + 1], mlp.widths[i]}, {.gain = gain});
    add_tensor(fmt::format("{}.{}.bias", name, i), {mlp.widths[i + 1]}, {});
  }
}

void ModelSpec::add_tensor(std::string name, Shape shape, Initial initial) {
  const size_t size = byte_count(DType::u8, shape);
  tensors_.push_back({std::move(name), std::move(shape), size_, size, initial});
  size_ += size;
}

const MlpSpec* ModelSpec::find_mlp(std::string_view name) const {
  const auto found = std::ranges::find(mlps_, name, &MlpSpec::name);
  return found == mlps_.end() ? nullptr : &*found;
}

const MlpSpec& ModelSpec::mlp(std::string_view name) const {
  const MlpSpec* found = find_mlp(name);
  if (!found) fail("the model has no network {}", in_quotes(name));
  return *found;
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
    } else {
      std::ranges::fill(values, tensor.initial.constant);
    }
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
  for (size_t i = 0; i < tensors_.size(); ++i) {
    const auto mlp = std::ranges::find(mlps_, i, &MlpSpec::first_tensor);
    if (mlp == mlps_.end()) {
      lines.push_back(fmt::format("{}: [{}]", tensors_[i].name, fmt::join(tensors_[i].shape, ", ")));
      continue;
    }
    lines.push_back(fmt::format("{}: {}, {}", mlp->name, fmt::join(mlp->widths, " -> "),
                                mlp->activation == Activation::tanh ? "tanh" : "relu"));
    i += 2 * mlp->layers() - 1;
  }
  return lines;
}

}  // namespace troupe
