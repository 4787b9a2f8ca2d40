// Which of a run's observations are images, and the convolutions that they get.

#include "core/data/observation_layout.hpp"
#include "core/model/convolutions.hpp"
#include "core/spec/run_spec.hpp"

namespace troupe {
namespace {

bool has(std::span<const std::string> names, const std::string& name) {
  return std::ranges::find(names, name) != names.end();
}

Convolutions usual_for(size_t height, size_t width) {
  const size_t side = std::min(height, width);
  // Each cell of a small grid matters, so none is stepped over.
  if (side >= 7 && side < 16 && (height % 2 == 0 || width % 2 == 0)) return {{16}, {3}, {1}};
  return Convolutions::for_image(side);
}

Space seeing_images(const Config& config, const Space& observation) {
  const auto& model = config.model;
  const std::vector<std::string>& all = model.images.value();
  std::vector<std::string> own;
  std::vector<PixelRange> ranges;
  for (const std::string& name : possible_images(observation)) {
    const auto i = static_cast<size_t>(std::ranges::find(all, name) - all.begin());
    if (i == all.size()) continue;
    own.push_back(name);
    if (model.pixel_high.empty()) continue;
    ranges.push_back({model.pixel_low.empty() ? 0 : static_cast<float>(model.pixel_low[i]),
                      static_cast<float>(model.pixel_high[i])});
  }
  try {
    return observation.seeing(own, ranges);
  } catch (const Error& error) {
    config.refuse("model.pixel_high", "{}", error.what());
  }
}

}  // namespace

std::vector<std::string> images_of_version_1(std::span<const PolicySpec> policies) {
  const auto is_image = [](const PolicySpec& policy) {
    return policy.agent.observation.kind() == Space::Kind::image;
  };
  return std::vector<std::string>(std::ranges::any_of(policies, is_image) ? 1 : 0);
}

void RunSpec::choose_images() {
  Config& config = *config_;
  // A custom model takes the numbers as they are.
  const bool has_encoders = config.model.custom.empty();
  // Whoever gives convolutions has something in mind for them.
  const bool any_grid = config.version == 2 || config.given("model.conv_channels");
  const auto guess = any_grid ? large_grids : config.model.torch.empty() ? likely_images : sure_images;
  std::vector<std::string> possible, likely;
  for (const PolicySpec& policy : policies) {
    const Space& observation = policy.agent.observation;
    if (!has_encoders && observation.kind() != Space::Kind::image) continue;
    for (const std::string& name : possible_images(observation)) {
      if (!has(possible, name)) possible.push_back(name);
    }
    for (const std::string& name : guess(observation)) {
      if (!has(likely, name)) likely.push_back(name);
    }
  }
  auto& images = config.model.images;
  const bool guessed = !images;
  const std::vector<double>& low = config.model.pixel_low;
  const std::vector<double>& high = config.model.pixel_high;
  if (guessed && possible.empty() && low.empty() && high.empty()) return;
  if (guessed) images = config.version == 1 ? images_of_version_1(policies) : likely;
  for (const std::string& name : *images) {
    if (has(possible, name)) continue;
    config.refuse("model.images", "{} cannot be an image; {}", in_quotes(name),
                  !has_encoders      ? "this model or algorithm takes the observation's numbers as they are"
                  : possible.empty() ? "the observation has no Box of two to four dimensions"
                                     : fmt::format("those that can are [{}]", quoted_list(possible)));
  }
  if ((!high.empty() && high.size() != images->size()) || (!low.empty() && low.size() != high.size())) {
    config.refuse(high.empty() ? "model.pixel_low" : "model.pixel_high",
                  "model.pixel_high, and any model.pixel_low, must have a number for each of the images [{}]",
                  quoted_list(*images));
  }

  bool has_numbers = false;
  for (PolicySpec& policy : policies) {
    Space& observation = policy.agent.observation;
    if (has_encoders || observation.kind() == Space::Kind::image)
      observation = seeing_images(config, observation);
    has_numbers = has_numbers || ObservationLayout(observation).vector_size() > 0;
  }
  if (config.model.normalize_observations && !has_numbers) {
    config.refuse("model.normalize_observations",
                  "images are not normalised; set model.normalize_observations = false");
  }
}

void check_convolutions(const Config& config, bool has_images) {
  const auto& model = config.model;
  const size_t layers = model.conv_channels.size();
  if (model.convolutions == "impala") {
    if (!has_images)
      config.refuse("model.convolutions",
                    "convolutions need an image observation and no model.custom or model.torch; remove them");
    return;
  }
  if (layers != model.conv_kernels.size() || layers != model.conv_strides.size()) {
    config.refuse(layers > 0 ? "model.conv_channels" : "model",
                  "model.conv_channels, conv_kernels and conv_strides must be lists of one length");
  }
  if (layers > 0 && !has_images) {
    config.refuse("model.conv_channels",
                  "convolutions need an image observation and no model.custom or model.torch; remove them");
  }
}

void RunSpec::choose_convolutions() {
  auto& model = config_->model;
  bool has_images = false;
  Shape smallest;
  size_t side = SIZE_MAX;
  for (const PolicySpec& policy : policies) {
    const Space& observation = policy.agent.observation;
    if (observation.images().empty() || !model.custom.empty() || !model.torch.empty()) continue;
    has_images = true;
    if (const Shape& image = observation.image_shape();
        !image.empty() && std::min(image[1], image[2]) < side) {
      smallest = image;
      side = std::min(image[1], image[2]);
    }
  }
  check_convolutions(*config_, has_images);
  // Leaves are left to take each its own.
  if (!model.conv_channels.empty() || side == SIZE_MAX || model.convolutions == "impala") return;
  const Convolutions usual =
      config_->version > 2 ? usual_for(smallest[1], smallest[2]) : Convolutions::for_image(side);
  std::tie(model.conv_channels, model.conv_kernels, model.conv_strides) =
      std::tie(usual.channels, usual.kernels, usual.strides);
}

}  // namespace troupe
