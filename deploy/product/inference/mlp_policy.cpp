#include "deploy/product/inference/mlp_policy.hpp"

#include "core/kernels/choices.hpp"
#include "core/kernels/vector_math.hpp"

namespace troupe::inference {
namespace {

ModelSpec model_of(const ExportedPolicy& policy, size_t inputs) {
  if (!policy.trunk.empty() || policy.agent.observation.kind() == Space::Kind::image)
    fail(
        "it has convolutions, an LSTM or a custom model, and this library serves only MLPs; export it as "
        "ONNX");
  Shape widths{inputs};
  for (size_t i = 0, layers = policy.layers(policy.rule.network); i < layers; ++i)
    widths.push_back(policy.tensors[fmt::format("{}.{}.weight", policy.rule.network, i)].rows());
  const Space& action = policy.agent.action;
  if (widths.size() < 2 || std::ranges::count(widths, 0) > 0 || !action.parts().empty() ||
      action.kind() == Space::Kind::image || widths.back() < std::max(action.size(), action.total_choices()))
    fail("its network does not fit its action");
  ModelSpec model;
  model.add_mlp(policy.rule.network, std::move(widths), policy.activation, 1);
  for (const TensorSpec& tensor : model.tensors()) {
    if (policy.tensors[tensor.name].shape() != tensor.shape)
      fail("its tensor {} has the wrong shape", in_quotes(tensor.name));
  }
  return model;
}

}  // namespace

MlpPolicy::MlpPolicy(const ExportedPolicy& policy)
    : agent_(policy.agent),
      squashed_(policy.rule.squashed),
      encoder_(agent_.observation),
      model_(model_of(policy, encoder_.width())),
      mlp_(model_.mlps().front(), kernels::Mlp::Use::inference) {
  if (const Batch filter = policy.tensors.section("filter"); !filter.empty())
    encoder_.set_filter(Moments(filter));
  Batch own;
  for (const TensorSpec& tensor : model_.tensors()) own.add(tensor.name, policy.tensors[tensor.name]);
  const Array parameters = model_.flatten(own);
  if (!kernels::all_finite(parameters.view<float>())) fail("its weights are not finite");
  mlp_.load(parameters.view<float>().data());
}

void MlpPolicy::make_room(Scratch& scratch, size_t rows) const {
  scratch.observations.resize(rows * agent_.observation.size());
  scratch.inputs.resize(rows * encoder_.width());
  mlp_.forward(scratch.inputs.data(), rows, scratch.pass);
}

void MlpPolicy::act(std::span<const float> observations, std::span<float> actions,
                    std::span<const uint8_t> masks, Scratch& scratch) const {
  const Space& space = agent_.observation;
  const size_t rows = observations.size() / space.size();
  const size_t choices = masks.empty() ? 0 : agent_.action.total_choices();
  if (observations.size() != rows * space.size() || actions.size() != rows * agent_.action.size() ||
      masks.size() != rows * choices) {
    fail("for each row there must be {} observed numbers, room for {} of the action, and any mask's {}",
         space.size(), agent_.action.size(), agent_.action.total_choices());
  }
  if (observations.size() > scratch.observations.size())
    fail("{} rows are more than the caller was made for", rows);
  const std::span<float> stored = std::span(scratch.observations).first(observations.size());
  std::ranges::copy(observations, stored.begin());
  space.remove_starts(stored);
  for (size_t row = 0; row < rows; ++row) {
    const auto value = stored.subspan(row * space.size(), space.size());
    if (const size_t i = space.first_unusable(value); i < value.size())
      fail("observation {} {}", row, space.why_unusable(value, i));
  }
  encoder_.encode(std::as_bytes(stored).data(), rows, scratch.inputs.data());
  mlp_.forward(scratch.inputs.data(), rows, scratch.pass);
  for (size_t row = 0; row < rows; ++row) {
    choose(scratch.pass.outputs, row, masks.subspan(row * choices, choices),
           actions.subspan(row * agent_.action.size(), agent_.action.size()));
  }
}

void MlpPolicy::choose(const kernels::Matrix& outputs, size_t row, std::span<const uint8_t> mask,
                       std::span<float> action) const {
  const Space& space = agent_.action;
  if (!mask.empty() && !space.leaves_a_choice(mask)) fail("mask {} allows no action", row);
  Scores scores{.outputs = outputs, .row = row, .mask = mask.empty() ? nullptr : mask.data()};
  for (size_t i = 0; i < action.size(); ++i, scores.first += scores.count) {
    scores.count = space.choices()[i];
    action[i] = scores.count > 0
                    ? space.starts()[i] + static_cast<float>(scores.best())
                    : space.from_model(i, squashed_ ? std::tanh(outputs[i][row]) : outputs[i][row]);
    if (!std::isfinite(action[i])) fail("the action for observation {} is not finite", row);
  }
}

}  // namespace troupe::inference
