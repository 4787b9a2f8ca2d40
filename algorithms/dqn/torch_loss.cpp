// DQN's loss on libtorch. This is its definition; the fused one is tested against it.

#include "algorithms/dqn/loss.hpp"
#include "algorithms/torch/torch_parameters.hpp"

namespace troupe {
namespace {

class TorchLoss final : public QLoss {
 public:
  TorchLoss(const LearnerContext& context, const LossLayout& layout, QLossOptions options)
      : networks_(context.spec), options_(options), parameters_(context, layout) {}

  Parameters& parameters() override { return parameters_; }

  void gradients(const Transitions& minibatch) override {
    const at::AutoGradMode with_gradients(true);
    const size_t rows = minibatch.rows;
    const auto column = [&](const float* values) { return parameters_.upload(borrow({values, rows})); };
    const auto mean = [&](const at::Tensor& per_row) { return per_row.sum() * minibatch.scale; };
    const at::Tensor inputs = parameters_.upload(borrow(minibatch.inputs.data(), rows, networks_.q.inputs()));
    const at::Tensor next_inputs =
        parameters_.upload(borrow(minibatch.next_inputs.data(), rows, networks_.q.inputs()));

    const at::Tensor next_q = q_values(parameters_.target_model(), next_inputs);
    at::Tensor ranking = options_.double_q ? parameters_.fixed_model().mlp(networks_.q, next_inputs) : next_q;
    if (minibatch.next_mask) {
      const at::Tensor mask =
          at::from_blob(const_cast<uint8_t*>(minibatch.next_mask), ranking.sizes(), at::kByte);
      ranking = ranking.masked_fill(parameters_.upload(mask) == 0, -INFINITY);
    }
    const at::Tensor best = next_q.gather(1, ranking.argmax(1, /*keepdim=*/true)).squeeze(1);
    const at::Tensor target = column(minibatch.reward) + column(minibatch.discount) * best;

    const at::Tensor action = column(minibatch.action).to(at::kLong).unsqueeze(1);
    const at::Tensor q = q_values(parameters_.model(), inputs).gather(1, action).squeeze(1);
    at::Tensor losses = at::huber_loss(q, target, at::Reduction::None, options_.huber_delta);
    if (minibatch.weight) losses = losses * column(minibatch.weight);

    const at::Tensor loss = mean(losses);
    const at::Tensor errors = (q.detach() - target).abs();
    parameters_.backward(loss, {loss, mean(q), mean(errors)}, minibatch.weight ? errors : at::Tensor(),
                         minibatch.first);
  }

 private:
  at::Tensor q_values(const TorchModel& model, const at::Tensor& inputs) const {
    at::Tensor q = model.mlp(networks_.q, inputs);
    if (networks_.value) q = model.mlp(*networks_.value, inputs) + q - q.mean(1, /*keepdim=*/true);
    return q;
  }

  QNetworks networks_;
  QLossOptions options_;
  TorchParameters parameters_;
};

}  // namespace

std::unique_ptr<QLoss> make_torch_q_loss(const LearnerContext& context, const LossLayout& layout,
                                         QLossOptions options) {
  return std::make_unique<TorchLoss>(context, layout, options);
}

}  // namespace troupe
