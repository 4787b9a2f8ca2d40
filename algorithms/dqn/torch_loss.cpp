// DQN's loss on libtorch. This is its definition; the fused one is tested against it.

#include "algorithms/dqn/loss.hpp"
#include "algorithms/torch/torch_parameters.hpp"

namespace troupe {
namespace {

class TorchLoss final : public QLoss {
 public:
  TorchLoss(const LearnerContext& context, const ReplayPlan& replay, QLossOptions options)
      : QLoss(context.spec, replay, options),
        inputs_(context.spec.model.trunk().inputs),
        parameters_(context, layout_) {}

  Parameters& parameters() override { return parameters_; }

  void gradients(const Transitions& minibatch) override {
    const size_t rows = minibatch.rows;
    if (rows == 0) return parameters_.skip();
    const at::AutoGradMode with_gradients(true);
    const auto column = [&](const float* values) { return parameters_.upload(borrow({values, rows})); };
    const auto mean = [&](const at::Tensor& per_row) { return per_row.sum() * minibatch.scale; };
    const at::Tensor next_inputs = parameters_.upload(borrow(minibatch.next_inputs.data(), rows, inputs_));

    const at::Tensor next_q = forward(parameters_.target_model(), next_inputs).q;
    const TorchModel& fixed = parameters_.fixed_model();
    at::Tensor ranking =
        options_.double_q ? fixed.mlp(networks_.q, fixed.trunk(next_inputs).features) : next_q;
    if (minibatch.next_mask) {
      const at::Tensor mask =
          at::from_blob(const_cast<uint8_t*>(minibatch.next_mask), ranking.sizes(), at::kByte);
      ranking = ranking.masked_fill(parameters_.upload(mask) == 0, -INFINITY);
    }
    const at::Tensor best = next_q.gather(1, ranking.argmax(1, /*keepdim=*/true)).squeeze(1);
    const at::Tensor target = column(minibatch.reward) + column(minibatch.discount) * best;

    const at::Tensor action = column(minibatch.action).to(at::kLong).unsqueeze(1);
    const Pass pass =
        forward(parameters_.model(), parameters_.upload(borrow(minibatch.inputs.data(), rows, inputs_)));
    const at::Tensor q = pass.q.gather(1, action).squeeze(1);
    at::Tensor losses = at::huber_loss(q, target, at::Reduction::None, options_.huber_delta);
    if (minibatch.weight) losses = losses * column(minibatch.weight);

    const at::Tensor loss = mean(losses);
    const at::Tensor errors = (q.detach() - target).abs();
    parameters_.backward(loss, {loss, mean(q), mean(errors)}, {pass.trunk, pass.outputs, minibatch.scale},
                         minibatch.weight ? errors : at::Tensor(), minibatch.first);
  }

 private:
  struct Pass {
    TorchModel::Trunk trunk;
    at::Tensor outputs;  ///< Of the network `q`.
    at::Tensor q;
  };

  Pass forward(const TorchModel& model, const at::Tensor& inputs) const {
    const TorchModel::Trunk trunk = model.trunk(inputs);
    const at::Tensor outputs = model.mlp(networks_.q, trunk.features);
    if (!networks_.value) return {trunk, outputs, outputs};
    return {trunk, outputs,
            model.mlp(*networks_.value, trunk.features) + outputs - outputs.mean(1, /*keepdim=*/true)};
  }

  size_t inputs_;
  TorchParameters parameters_;
};

}  // namespace

std::unique_ptr<QLoss> make_torch_q_loss(const LearnerContext& context, const ReplayPlan& replay,
                                         QLossOptions options) {
  return std::make_unique<TorchLoss>(context, replay, options);
}

}  // namespace troupe
