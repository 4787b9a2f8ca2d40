#include "core/model/convolutions.hpp"

#include "algorithms/networks/observed_parts.hpp"

namespace troupe {
namespace {

/// The zeros to put before and after one side of an image.
std::pair<size_t, size_t> padding_of(size_t side, size_t kernel, size_t stride, std::string_view rule) {
  if (rule == "same") {
    const size_t total = std::max((side - 1) / stride * stride + kernel, side) - side;
    return {total / 2, total - total / 2};
  }
  if (rule == "none" || side < kernel) return {0, 0};
  const size_t missing = (stride - (side - kernel) % stride) % stride;
  // A window that would hold nothing but zeros sees no more.
  return {0, missing < kernel ? missing : 0};
}

Window padded(Window window, const Shape& image, std::string_view rule) {
  std::tie(window.before.height, window.after.height) =
      padding_of(image[0], window.kernel.height, window.stride.height, rule);
  std::tie(window.before.width, window.after.width) =
      padding_of(image[1], window.kernel.width, window.stride.width, rule);
  return window;
}

/// Three by three, and as large as its input.
Value same_convolution(const Scope& s, const Value& image, size_t channels, float gain) {
  const Value weight = s.parameter("weight", {channels, image.shape().back(), 3, 3}, {.gain = gain});
  return convolution(image, weight, s.parameter("bias", {channels}, {}), {.kernel = 3, .before = 1});
}

/// Espeholt et al. 2018, figure 3. With no normalisation, each block starts as a small change.
NetworkSpec impala(const Config& config, const std::string& name, const std::string& stem,
                   const Shape& image) {
  const Shape& given = config.model.conv_channels;
  NetworkSpec network = NetworkSpec::on_image(name, image);
  size_t stage = 0;
  for (const size_t channels : given.empty() ? Shape{16, 32, 32} : given) {
    const auto layer = [channels](const Scope& s, const Value& before) {
      Value x =
          max_pool(same_convolution(s / "0", before, channels, 1), {.kernel = 3, .stride = 2, .before = 1});
      for (const char* block : {"1", "2"}) {
        const Value inner = same_convolution(s / block / "0", relu(x), channels, hidden_gain);
        x = x + same_convolution(s / block / "1", relu(inner), channels, 0.25F);
      }
      return x;
    };
    network.add(fmt::format("{}.{}", stem, stage++), layer, "residual stage");
  }
  network.activate(Activation::relu);
  return network;
}

}  // namespace

NetworkSpec convolutions(const Config& config, const std::string& name, const std::string& stem,
                         const Shape& image) {
  if (config.model.convolutions == "impala") return impala(config, name, stem, image);
  Convolutions layers{config.model.conv_channels, config.model.conv_kernels, config.model.conv_strides};
  const size_t side = std::min(image[1], image[2]);
  // Each cell of a small grid matters, so none is stepped over.
  if (layers.channels.empty())
    layers = side >= 3 && side < 16 ? Convolutions{{16}, {3}, {1}} : Convolutions::for_image(side);
  NetworkSpec network = NetworkSpec::on_image(name, image);
  for (size_t i = 0; i < layers.channels.size(); ++i) {
    try {
      const Window window =
          padded({layers.kernels[i], layers.strides[i]}, network.output_shape(), config.model.conv_padding);
      network.convolution(layers.channels[i], window, fmt::format("{}.{}", stem, i));
    } catch (const Error& error) {
      config.refuse("model.conv_kernels", "{}", error.what());
    }
    network.activate(Activation::relu);
  }
  return network;
}

}  // namespace troupe
