// A record on libtorch. Every value is a tensor of [rows, width], or of [1, width] if it is the same for
// every row, and autograd finds the gradient.

#include <map>

#include <ATen/core/grad_mode.h>
#include <c10/core/AutogradState.h>

#include "core/backends/torch/executor.hpp"

namespace troupe::graph {
namespace {

using Buffer = ParameterStore::Buffer;

/// Without a gradient, a network takes its rows in blocks of about this many inputs, which bounds its memory.
constexpr size_t block_inputs = 1 << 23;

at::ScalarType scalar_type(DType type) {
  constexpr std::array types{at::kByte, at::kInt, at::kLong, at::kFloat, at::kDouble};
  return types[static_cast<size_t>(type)];
}

/// Row `i` becomes row `i + by`, with zeros at the end.
at::Tensor shifted(const at::Tensor& x, int64_t by) {
  return at::constant_pad_nd(x.slice(0, by), {0, 0, 0, by});
}

/// Each round doubles the rows that a term has been carried over.
at::Tensor scan(at::Tensor x, at::Tensor factor) {
  for (int64_t by = 1; by < x.size(0); by *= 2) {
    x = at::addcmul(x, factor, shifted(x, by));
    factor = factor * shifted(factor, by);
  }
  return x;
}

/// Keeps backward passes on the calling thread. Otherwise all learners on a device hand theirs to one other.
class BackwardOnThisThread {
 public:
  BackwardOnThisThread() { state_.set_multithreading_enabled(false); }
  BackwardOnThisThread(const BackwardOnThisThread&) = delete;
  ~BackwardOnThisThread() { state_.set_multithreading_enabled(before_); }

 private:
  c10::AutogradState& state_ = c10::AutogradState::get_tls_state();
  bool before_ = state_.get_multithreading_enabled();
};

class TorchProgram final : public Program {
 public:
  TorchProgram(TorchExecutor& executor, const Record& record, const Encoder& encoder)
      : Program(record),
        executor_(executor),
        encoder_(encoder),
        record_(record),
        inputs_(record.inputs.size()),
        values_(record.size()),
        kept_(record.outputs.size()) {
    std::vector<Id> further;
    if (record.loss) further.push_back(*record.loss);
    if (record.counted) further.push_back(*record.counted);
    needed_ = record.needed(further);
    for (Id id = 0; id < record.size(); ++id) {
      const Node& node = record[id];
      if (node.op == Op::constant)
        values_[id] = executor.upload(borrow(node.values.data(), 1, node.width).clone());
    }
  }

  void bind(size_t index, const Source& source) override { inputs_[index] = {source, {}}; }

  void run(const Feed& feed) override {
    const auto current = executor_.on_stream();
    feed_ = feed;
    outputs_.clear();
    if (record_.loss) executor_.tensor(Buffer::results).zero_();
    if (record_.loss && feed.rows == 0) executor_.tensor(Buffer::gradient).zero_();
    if (feed.rows == 0) return;

    // An actor may have moved to a thread that libtorch has not seen, where BLAS would use every core.
    at::internal::lazy_init_num_threads();
    const at::AutoGradMode with_gradients(record_.loss.has_value());
    if (feed.picked)
      picked_ = executor_.upload(at::from_blob(const_cast<uint32_t*>(feed.picked), {rows()}, at::kInt));
    if (feed.noise) noise_ = executor_.upload(borrow_transposed(*feed.noise));
    for (Id id = 0; id < record_.size(); ++id) {
      if (needed_[id] && record_[id].op != Op::constant) values_[id] = evaluate(id);
    }
    if (record_.loss) take_results();
    for (const Record::Named& output : record_.outputs) outputs_.push_back(values_[output.id].reshape(-1));

    calls_.clear();
    for (Id id = 0; id < record_.size(); ++id) {
      if (record_[id].op != Op::constant) values_[id].reset();
    }
  }

  void read(std::span<float* const> outputs) override {
    if (outputs_.empty()) return;
    const auto current = executor_.on_stream();
    const at::Tensor all = executor_.download(at::cat(outputs_));
    executor_.wait();
    const float* from = all.const_data_ptr<float>();
    for (size_t i = 0; i < outputs.size(); from += outputs_[i++].numel())
      std::copy_n(from, outputs_[i].numel(), outputs[i]);
  }

  Source output(size_t index, const Source* others) override {
    const auto current = executor_.on_stream();
    at::Tensor all = outputs_.at(index).view({rows(), -1});
    if (others) {
      const at::Tensor rest = executor_.upload(on_host(*others, all.size(1)));
      all = rest.index_copy(0, picked_.to(at::kLong), all);
    }
    kept_[index] = all;
    return {nullptr, DType::f32, static_cast<size_t>(all.size(0)), &kept_[index]};
  }

 private:
  struct Input {
    Source source;
    std::any resident;  ///< For a source that has no such place.
  };

  int64_t rows() const { return signed_size(feed_.rows); }
  at::Tensor every_row(const at::Tensor& x) const { return x.expand({rows(), -1}); }
  at::Tensor number(double value) const {
    return at::full({1, 1}, static_cast<float>(value), executor_.floats());
  }

  static at::Tensor sum_pairs(Op op, const at::Tensor& x, const at::Tensor& limit, const at::Tensor& others,
                              const at::Tensor& weights) {
    const at::Tensor excess = x.unsqueeze(2) - others.unsqueeze(1);
    const at::Tensor held = at::minimum(excess.detach().clamp_min(0), limit.unsqueeze(2));
    return (weights.unsqueeze(1) * (op == Op::ramp_sum ? held : held * (excess - 0.5 * held))).sum(2);
  }

  at::Tensor evaluate(Id id) {
    const Node& node = record_[id];
    const auto x = [&](size_t i) -> const at::Tensor& { return values_[node.inputs[i]]; };
    // clang-format off
    switch (node.op) {
      case Op::scheduled: return number(record_.schedules[node.index](feed_.clock));
      case Op::weight: return number(feed_.weight);
      case Op::parameter: return parameter(node);
      case Op::column: return input(node).to(at::kFloat);
      case Op::observation: case Op::pixels: case Op::state: return input(node);
      case Op::noise: return noise_.narrow(1, signed_size(node.index), signed_size(node.width));
      case Op::exp: return at::where(x(0) < -80, 0, x(0).clamp(-80, 80).exp());
      case Op::log: return x(0).log();
      case Op::tanh: return x(0).tanh();
      case Op::sqrt: return x(0).sqrt();
      case Op::add: return x(0) + x(1);
      case Op::subtract: return x(0) - x(1);
      case Op::multiply: return x(0) * x(1);
      case Op::divide: return x(0) / x(1);
      case Op::less: return (x(0) < x(1)).to(at::kFloat);
      case Op::equal: return (x(0) == x(1)).to(at::kFloat);
      case Op::where: return at::where(x(0) != 0, x(1), x(2));
      case Op::ramp_sum: case Op::huber_sum: return sum_pairs(node.op, x(0), x(1), x(2), x(3));
      case Op::sum: return x(0).sum(1, /*keepdim=*/true);
      case Op::highest: return x(0).gather(1, x(0).argmax(1, /*keepdim=*/true));
      case Op::argmax: return x(0).argmax(1, /*keepdim=*/true).to(at::kFloat);
      case Op::slice: return x(0).narrow(1, signed_size(node.index), signed_size(node.width));
      case Op::concatenate: return at::cat(operands(node, !node.uniform), 1);
      case Op::spread: return x(0).expand({rows(), signed_size(node.width)});
      case Op::stop_gradient: return x(0).detach();
      case Op::to_rows: case Op::to_columns: return x(0);
      case Op::network: return (calls_[id] = call(node)).features;
      case Op::next_state: return calls_.at(node.inputs[0]).state;
      case Op::custom_metric: return calls_.at(node.inputs[0]).metrics[node.index].detach().to(at::kFloat).unsqueeze(1);
      case Op::scan: return scan(x(0).detach(), x(1).detach());
      case Op::next_row: return shifted(x(0).detach(), 1);
      case Op::batch_mean: return batch_mean(x(0).detach(), x(1) != 0);
      default: fail("libtorch has no operation {}", static_cast<int>(node.op));
    }
    // clang-format on
  }

  static at::Tensor batch_mean(const at::Tensor& x, const at::Tensor& counted) {
    return (at::where(counted, x, 0).sum(0, /*keepdim=*/true, at::kDouble) / counted.sum().clamp_min(1))
        .to(at::kFloat);
  }

  std::vector<at::Tensor> operands(const Node& node, bool for_every_row) const {
    std::vector<at::Tensor> tensors;
    tensors.reserve(node.inputs.size());
    for (const Id input : node.inputs)
      tensors.push_back(for_every_row ? every_row(values_[input]) : values_[input]);
    return tensors;
  }

  at::Tensor parameter(const Node& node) const {
    const TensorSpec& tensor = record_.model.tensors()[node.index];
    return executor_.model(node.at, tensor.offset + tensor.size).tensors()[node.index].view({1, -1});
  }

  static at::Tensor on_host(const Source& source, int64_t width) {
    return at::from_blob(const_cast<void*>(source.data), {signed_size(source.rows), width},
                         scalar_type(source.type));
  }

  /// A source goes to the device once, an image as its bytes, and each minibatch's rows are picked there.
  at::Tensor input(const Node& node) {
    auto& [source, own] = inputs_[node.index];
    std::any& resident = source.resident ? *source.resident : own;
    const bool encoded = node.op == Op::observation;
    const bool image = record_.agent.observation.kind() == Space::Kind::image;
    if (!resident.has_value() && encoded && !image) {
      const at::Tensor host = at::empty({signed_size(source.rows), signed_size(node.width)});
      encoder_.encode(static_cast<const std::byte*>(source.data), nullptr, source.rows,
                      host.data_ptr<float>(), node.width, node.width);
      resident = executor_.upload(host);
    }
    const size_t width = node.op == Op::pixels ? record_.agent.observation.stored_size() : node.width;
    if (!resident.has_value()) resident = executor_.upload(on_host(source, signed_size(width)));

    const auto& all = std::any_cast<const at::Tensor&>(resident);
    const bool only_starts = node.op == Op::state && !feed_.sequences_by_step.empty();
    const int64_t count = only_starts ? signed_size(feed_.sequences_by_step[0]) : rows();
    const at::Tensor some =
        feed_.picked ? all.index_select(0, picked_.narrow(0, 0, count)) : all.narrow(0, 0, count);
    if (node.op == Op::pixels && !image) return leaf_of(some, record_.inputs[node.index].image);
    // A network converts bytes of the usual range itself, a block at a time.
    const bool rescaled = node.op == Op::pixels && !record_.agent.observation.pixel_ranges().empty();
    return image && (encoded || rescaled) ? some.to(at::kFloat).mul_(encoder_.layout().pixel_scale()) : some;
  }

  at::Tensor leaf_of(const at::Tensor& observations, size_t index) {
    const ImageLeaf& leaf = encoder_.layout().images()[index];
    at::Tensor& places = places_[index];
    if (!places.defined()) places = executor_.upload(at::tensor(leaf.stored_places()));
    const at::Tensor numbers = leaf.in_bytes ? observations : observations.view(at::kFloat);
    return numbers.index_select(1, places).to(at::kFloat).sub_(leaf.shift).mul_(leaf.scale);
  }

  TorchModel::Outputs call(const Node& node) const {
    const NetworkSpec& network = record_.model.networks()[node.index];
    const TorchModel& model = executor_.model(node.at, network.offset + network.size);
    const std::vector<at::Tensor> inputs = operands(node, false);
    const int64_t block = signed_size(std::max<size_t>(block_inputs / network.inputs(), 64));
    if (record_.loss || !feed_.sequences_by_step.empty() || rows() <= block)
      return model.network(network, inputs, feed_.sequences_by_step);

    std::vector<at::Tensor> features, states;
    for (int64_t first = 0; first < rows(); first += block) {
      std::vector<at::Tensor> some = inputs;
      for (at::Tensor& input : some) input = input.slice(0, first, first + block);
      const TorchModel::Outputs outputs = model.network(network, some);
      features.push_back(outputs.features);
      if (outputs.state.defined()) states.push_back(outputs.state);
    }
    return {at::cat(features), states.empty() ? at::Tensor() : at::cat(states), {}};
  }

  void take_results() {
    at::Tensor losses = every_row(values_[*record_.loss]);
    if (record_.counted) losses = at::where(values_[*record_.counted] != 0, losses, 0);
    const std::vector<at::Tensor>& tensors = executor_.model(At::current).tensors();
    std::vector<at::Tensor> gradients(tensors.size());
    const BackwardOnThisThread here;
    if (losses.requires_grad())
      gradients = torch::autograd::grad({losses.sum() * feed_.weight}, tensors, {}, false, false,
                                        /*allow_unused=*/true);

    const at::NoGradGuard no_grad;
    for (size_t i = 0; i < tensors.size(); ++i)
      gradients[i] = (gradients[i].defined() ? gradients[i] : at::zeros_like(tensors[i])).reshape(-1);
    at::Tensor gradient = executor_.tensor(Buffer::gradient);
    at::cat_out(gradient, gradients);

    const at::Tensor& results = executor_.tensor(Buffer::results);
    std::vector<at::Tensor> reports;
    reports.reserve(record_.reports.size());
    for (const Record::Named& report : record_.reports) reports.push_back(every_row(values_[report.id]));
    if (!reports.empty())
      results.narrow(0, 0, std::ssize(reports)).copy_(at::cat(reports, 1).sum(0) * feed_.weight);
    if (record_.errors)
      results.narrow(0, signed_size(reports.size() + feed_.first_error), rows())
          .copy_(values_[*record_.errors].squeeze(1));
  }

  TorchExecutor& executor_;
  const Encoder& encoder_;
  Record record_;
  std::vector<bool> needed_;
  std::vector<Input> inputs_;
  Feed feed_;
  at::Tensor picked_;
  at::Tensor noise_;
  std::vector<at::Tensor> values_;
  std::vector<std::any> kept_;
  std::map<size_t, at::Tensor> places_;  ///< Of each image leaf's pixels.
  std::map<Id, TorchModel::Outputs> calls_;
  std::vector<at::Tensor> outputs_;
};

}  // namespace

std::unique_ptr<Program> make_torch_program(TorchExecutor& executor, const Record& record,
                                            const Encoder& encoder) {
  return std::make_unique<TorchProgram>(executor, record, encoder);
}

}  // namespace troupe::graph
