#include "core/backends/cpu/layers/network.hpp"

#include <cstring>

#include "core/backends/cpu/layers/lstm.hpp"
#include "core/support/text.hpp"

namespace troupe::fused {
namespace {

using Kind = LayerSpec::Kind;

/// Below this many multiplications, a layer is done before another core has fetched its data.
constexpr size_t shared_products = 1 << 21;

kernels::Finish gradient_of(Activation activation) {
  using enum kernels::Finish;
  return activation == Activation::relu   ? relu_gradient
         : activation == Activation::tanh ? tanh_gradient
                                          : none;
}

std::unique_ptr<Layer> make_layer(const Placement& place) {
  const Kind kind = place.layer().kind;
  if (kind == Kind::custom) fail("the layer {} runs only on libtorch", in_quotes(place.layer().name));
  return kind == Kind::linear        ? make_linear(place)
         : kind == Kind::convolution ? make_convolution(place)
         : kind == Kind::lstm        ? make_lstm(place)
         : kind == Kind::layer_norm  ? make_layer_norm(place)
                                     : make_concatenation(place);
}

/// Spreads the gradient of the rows that were `kept` over all the rows.
void spread(View from, std::span<const uint32_t> kept, size_t rows, size_t units, View to) {
  for (size_t j = 0; j < units && to.by_unit != 1; ++j) std::fill_n(to.from(0, j).data, rows, 0);
  for (size_t row = 0; row < rows && to.by_unit == 1; ++row) std::fill_n(to.row(row), units, 0);
  for (size_t i = 0; i < kept.size(); ++i) {
    for (size_t j = 0; j < units; ++j) *to.from(kept[i], j).data = from.row(i)[j];
  }
}

}  // namespace

Network::Network(const ModelSpec& model, const NetworkSpec& spec, Use use) : spec_(spec) {
  size_t inputs = 0;
  for (size_t i = 0; i < spec.layers.size(); ++i) {
    const Kind kind = spec.layers[i].kind;
    const bool descends =
        use == Use::training_to_inputs || (use == Use::training && (i > 0 || kind == Kind::lstm));
    layers_.push_back(make_layer({model, spec, i, descends}));
    further_.push_back(kind == Kind::concatenate || kind == Kind::lstm ? ++inputs : 0);
    only_linear_ = only_linear_ && (kind == Kind::linear || kind == Kind::concatenate);
  }
}

void Network::load(const float* parameters) {
  for (const auto& layer : layers_) layer->load(parameters);
}

template <class Work>
void Network::share(size_t layer, size_t rows, Tandem* tandem, const Work& work) const {
  if (!tandem || rows * spec_.layers[layer].products() < shared_products) return work(Part{});
  tandem->run([&](size_t side) { work(Part{side, 2}); });
}

void Network::forward(Pass& pass, Workspace& workspace, Tandem* tandem) const {
  if (pass.layers.size() < layers_.size()) pass.layers.resize(layers_.size());
  for (size_t i = 0; i < layers_.size(); ++i) {
    const Layer& layer = *layers_[i];
    LayerPass& own = pass.layers[i];
    own.rows = pass.rows;
    own.is_kept = pass.is_kept;
    own.inputs = i == 0 ? pass.inputs[0] : pass.layers[i - 1].outputs;
    own.images = pass.images;
    own.further = pass.inputs[further_[i]];
    own.sequences_by_step = pass.sequences_by_step;
    own.outputs = pass.outputs;
    if (i + 1 < layers_.size()) {
      Matrix& outputs = pass.is_kept ? own.own_outputs : workspace.deltas[i % 2];
      outputs.resize(pass.rows, layer.output_stride());
      own.outputs = View::of_rows(outputs);
    }
    layer.make_room(own);
    share(i, pass.rows, tandem, [&](Part part) { layer.forward(own, part, workspace.scratch[part.index]); });
    if (pass.next_state.data && spec_.layers[i].kind == Kind::lstm)
      copy_lstm_state(own, spec_.layers[i].outputs, pass.next_state);
  }
}

void Network::backward(Pass& pass, const Gradients& gradients, Workspace& workspace, Tandem* tandem) const {
  const auto wanted = [&](size_t input) { return gradients.at_inputs[input].data != nullptr; };
  const auto needed_below = [&](size_t layer) {
    for (size_t i = 0; i < layer; ++i) {
      if (further_[i] > 0 && wanted(further_[i])) return true;
      if (gradients.at_weights && spec_.layers[i].kind != Kind::concatenate) return true;
    }
    return wanted(0);
  };
  // Where a loss takes the lower of two critics, each has a gradient in only half the rows.
  const bool compacts = !gradients.at_weights && only_linear_ && spec_.is_head();
  Descent descent{.above = top_gradient(pass, gradients, workspace, compacts),
                  .below = {},
                  .gradient = gradients.at_weights,
                  .add = gradients.add};
  const size_t rows = pass.layers[0].rows;
  const auto give = [&](View from, size_t input) {
    compacts ? spread(from, {workspace.moving_rows.data(), rows}, pass.rows, spec_.input_widths[input],
                      gradients.at_inputs[input])
             : copy(from, rows, spec_.input_widths[input], gradients.at_inputs[input]);
  };

  for (size_t i = layers_.size(), turn = 1; i-- > 0; turn ^= 1) {
    const Layer& layer = *layers_[i];
    LayerPass& own = pass.layers[i];
    const bool descends = needed_below(i);
    if (spec_.layers[i].kind == Kind::concatenate && wanted(further_[i]))
      give(descent.above.from(0, spec_.layers[i].inputs), further_[i]);
    if (descends) {
      workspace.deltas[turn].resize(pass.rows, own.inputs.by_row);
      descent.below = View::of_rows(workspace.deltas[turn]);
      descent.finish = gradient_of(i > 0 ? spec_.layers[i - 1].activation : Activation::none);
      const bool only_further =
          i > 0 && spec_.layers[i - 1].kind == Kind::concatenate && !needed_below(i - 1);
      descent.first_wanted = only_further ? spec_.layers[i - 1].inputs : 0;
    }
    if (spec_.layers[i].kind == Kind::lstm)
      share(i, rows, tandem, [&](Part part) { layer.begin_backward(own, descent, part); });
    share(i, rows, tandem, [&](Part part) {
      if (descent.gradient) layer.to_weights(own, descent, part, workspace.scratch[part.index]);
      if (descends) layer.to_inputs(own, descent, part, workspace.scratch[part.index]);
    });
    if (!descends) return;
    descent.above = descent.below;
  }
  give(descent.above, 0);
}

/// The gradient before the last layer's activation. To compact is to keep only the rows where it is not 0, in
/// it and in the pass.
View Network::top_gradient(Pass& pass, const Gradients& gradients, Workspace& workspace,
                           bool compacts) const {
  const View given = gradients.at_outputs;
  const kernels::Finish finish = gradient_of(spec_.layers.back().activation);
  if (finish != kernels::Finish::none) {
    Matrix& gated = workspace.deltas[0];
    gated.resize(pass.rows, spec_.outputs());
    kernels::finish(finish, given.data, pass.outputs.data, pass.rows * gated.stride(), gated[0]);
    return View::of_rows(gated);
  }
  if (!compacts) return given;

  Matrix& compacted = workspace.compacted;
  compacted.resize(spec_.outputs(), pass.rows);
  std::vector<uint32_t>& kept = workspace.moving_rows;
  kept.resize(pass.rows);
  size_t count = 0;
  for (uint32_t row = 0; row < pass.rows; ++row) {
    bool moves = false;
    for (size_t j = 0; j < compacted.rows(); ++j)
      moves |= (compacted[j][count] = *given.from(row, j).data) != 0;
    kept[count] = row;
    count += static_cast<size_t>(moves);
  }
  for (size_t i = 0; i < layers_.size(); ++i) {
    pass.layers[i].rows = count;
    const View hidden = pass.layers[i].outputs;
    for (size_t row = 0; row < count && spec_.layers[i].activation != Activation::none; ++row)
      std::memmove(hidden.row(row), hidden.row(kept[row]), sizeof(float) * hidden.by_row);
  }
  return View::of_columns(compacted);
}

}  // namespace troupe::fused
