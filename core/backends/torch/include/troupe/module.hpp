#pragma once

// A `torch::nn::Module` as the encoder: call `register_module`, and link `Troupe::torch` too.

#include <mutex>
#include <set>

#include <torch/nn/module.h>
#include <troupe/model.hpp>

namespace troupe {
namespace detail {

/// Modules draw their first weights from libtorch's global generator. This seeds it, and puts it back.
class SeededGenerator {
 public:
  explicit SeededGenerator(int64_t seed) { generator_.set_current_seed(static_cast<uint64_t>(seed)); }
  SeededGenerator(const SeededGenerator&) = delete;
  ~SeededGenerator() { generator_.set_state(before_); }

 private:
  static inline std::mutex mutex_;
  std::scoped_lock<std::mutex> lock_{mutex_};
  at::Generator generator_ = at::detail::getDefaultCPUGenerator();
  at::Tensor before_ = generator_.get_state();
};

template <class Make>
class ModuleAdapter final : public CustomModel {
 public:
  void prepare(const Space& observation, size_t inputs, int64_t seed) override {
    const SeededGenerator seeded(seed);
    module_ = Make()(observation, inputs);
    shape_ = {-1, static_cast<int64_t>(inputs)};
    if (const Shape& image = observation.image_shape(); !image.empty()) {
      shape_.resize(1);
      shape_.insert(shape_.end(), image.begin(), image.end());
    }
  }

  Layout declare(ModelSpec& model, const Space& /*observation*/, size_t inputs) const override {
    for (const auto& part : module_->named_modules("encoder", /*include_self=*/false)) {
      const std::string& kind = part.value()->name();
      if (part.value()->is_training() &&
          (kind.find("BatchNorm") != std::string::npos || kind.find("Dropout") != std::string::npos))
        fail<UsageError>("{} is a {} in training mode; call eval() on it", part.key(), kind);
    }
    for (const auto& [name, tensor] : tensors_of_module()) {
      const at::Tensor flat = tensor.detach().cpu().contiguous();
      const auto* first = flat.const_data_ptr<float>();
      model.add_tensor(name, Shape(tensor.sizes().begin(), tensor.sizes().end()),
                       {.values = std::make_shared<std::vector<float>>(first, first + flat.numel())});
    }
    const at::NoGradGuard no_grad;
    return {static_cast<size_t>(call(at::zeros({2, static_cast<int64_t>(inputs)})).size(1)), {}};
  }

  void bind(const ModelSpec& model, std::vector<at::Tensor>& tensors) override {
    module_->to(tensors.front().device());
    for (const auto& [name, tensor] : tensors_of_module())
      share_tensor(tensor, tensors.at(model.tensor_index(name)));
  }

  std::vector<at::Tensor> forward(const TorchModel& /*model*/, const at::Tensor& inputs) override {
    return {call(inputs)};
  }

 private:
  at::Tensor call(const at::Tensor& inputs) const {
    return module_->forward(inputs.reshape(shape_)).flatten(1);
  }

  /// A tensor that is tied to another comes once.
  std::vector<std::pair<std::string, at::Tensor>> tensors_of_module() const {
    std::vector<std::pair<std::string, at::Tensor>> found;
    std::set<const void*> seen;
    const auto add = [&](const std::string& name, const at::Tensor& tensor) {
      if (tensor.numel() > 0 && seen.insert(tensor.unsafeGetTensorImpl()).second)
        found.emplace_back("encoder." + name, tensor);
    };
    for (const auto& parameter : module_->named_parameters()) {
      if (parameter->scalar_type() != at::kFloat)
        fail<UsageError>("encoder.{} must be float32", parameter.key());
      add(parameter.key(), parameter.value());
    }
    for (const auto& buffer : module_->named_buffers()) {
      if (buffer->scalar_type() == at::kFloat) add(buffer.key(), buffer.value());
    }
    return found;
  }

  mutable std::invoke_result_t<Make, const Space&, size_t> module_{nullptr};
  std::vector<int64_t> shape_;
};

}  // namespace detail

/// Makes a module available as `model.custom`. `Make` is a lambda without captures, which returns a new one:
///
///     register_module("mine", "", [](const Space& observation, size_t inputs) { return MyEncoder(inputs);
///     });
///
/// Its `forward` takes [rows, inputs], or an image as [rows, channels, height, width], and returns features.
template <class Make>
bool register_module(const std::string& name, const std::string& summary, Make /*make*/) {
  return register_model<detail::ModuleAdapter<Make>>(name, summary);
}

}  // namespace troupe
