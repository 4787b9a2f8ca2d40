#include "core/backends/cpu/program.hpp"

#include "core/support/text.hpp"

namespace troupe::graph {

FusedProgram::FusedProgram(FusedExecutor& executor, const Record& record, const Encoder& encoder,
                           fused::Runner& runner)
    : Program(record),
      executor_(executor),
      encoder_(encoder),
      model_(executor.model()),
      runner_(runner),
      graph_(record, model_),
      timetable_(graph_),
      sources_(record_.inputs.size()),
      outputs_(record_.outputs.size()) {
  plan_calls();
  find_served();
  tile_spaces_.resize(executor.pool().threads());
}

void FusedProgram::plan_calls() {
  const std::span<const NetworkSpec> networks = model_.networks();
  for (Id id = 0; id < record_.size(); ++id) {
    if (!timetable_.needed[id]) continue;
    const Node& node = record_[id];
    if (node.op == Op::next_state) calls_.at(node.inputs[0]).next_state = id;
    if (node.op == Op::backward) calls_.at(node.inputs[0]).use.to_weights = node.at == At::current;
    if (node.op == Op::backward_part) calls_.at(record_[node.inputs[0]].inputs[0]).parts.push_back(id);
    if (node.op == Op::network) calls_[id];
  }
  for (auto& [id, call] : calls_) {
    const Node& node = record_[id];
    call.use.in_training = node.in_training();
    call.use.reads_pixels = record_[node.inputs[0]].op == Op::pixels;
    call.use.gives_state = call.next_state.has_value();
    if (!call.parts.empty()) call.use.to_inputs.resize(node.inputs.size());
    for (const Id part : call.parts) call.use.to_inputs[record_[part].index] = true;
    FusedExecutor::Loaded& loaded = executor_.network(node.index, node.at);
    call.plan = &loaded.network.plan_for(call.use);
    if (std::ranges::count(networks_, &loaded) == 0) networks_.push_back(&loaded);
    for (const std::vector<fused::Segment>& pass : call.plan->segments) {
      for (const fused::Segment& segment : pass) row_work_ += segment.work(1) - segment.work(0);
    }
    row_floats_ += call.plan->kept.by_row + call.plan->passing.by_row;
    mixes_rows_ = mixes_rows_ || (node.in_training() && networks[node.index].mixes_rows());
  }

  std::vector<bool> written(networks.size());
  for (const Timetable::Level& level : timetable_.stages.back().levels) {
    for (const Id id : level.calls) {
      const Node& node = record_[id];
      if (node.op != Op::backward || node.at != At::current) continue;
      calls_.at(node.inputs[0]).adds = written[node.index];
      written[node.index] = true;
    }
  }
  unwritten_ = {{0, model_.size()}};
  for (size_t i = 0; i < networks.size(); ++i) {
    if (!written[i]) continue;
    unwritten_.back().end = networks[i].offset;
    unwritten_.push_back({networks[i].offset + networks[i].size, model_.size()});
  }
}

void FusedProgram::find_served() {
  const auto serve = [&](Id sink, const auto& weights) {
    const std::vector<bool> needed = record_.needed(std::span(&sink, 1));
    for (Id id = 0; id <= sink; ++id) {
      if (needed[id] && record_[id].op == Op::backward)
        calls_.at(record_[id].inputs[0]).served.push_back({weights.offset, weights.offset + weights.size});
    }
  };
  for (const Id id : graph_.derivatives.backward) serve(id, model_.networks()[record_[id].index]);
  for (const auto& [index, id] : graph_.derivatives.tensors) serve(id, model_.tensors()[index]);
}

bool FusedProgram::rests(const Call& call) const {
  return std::ranges::all_of(call.served, [&](ParameterStore::Range weights) {
    return std::ranges::any_of(feed_.resting, [&](ParameterStore::Range resting) {
      return resting.begin <= weights.begin && weights.end <= resting.end;
    });
  });
}

void FusedProgram::read(std::span<float* const> outputs) {
  for (size_t i = 0; i < outputs.size(); ++i) copy_output(i, outputs[i]);
}

Source FusedProgram::output(size_t index, const Source* others) {
  const size_t width = record_[record_.outputs[index].id].width;
  std::vector<float>& all = outputs_[index];
  std::vector<float>& own = others ? picked_output_ : all;
  own.resize(feed_.rows * width);
  copy_output(index, own.data());
  if (!others) return {all.data(), DType::f32, feed_.rows};

  const auto* rest = static_cast<const float*>(others->data);
  all.assign(rest, rest + others->rows * width);
  for (size_t i = 0; i < feed_.rows; ++i) std::copy_n(&own[i * width], width, &all[feed_.picked[i] * width]);
  return {all.data(), DType::f32, others->rows};
}

void FusedProgram::copy_output(size_t index, float* to) {
  if (feed_.rows == 0) return;
  const Id id = record_.outputs[index].id;
  const size_t width = record_[id].width;
  if (width == 1 && !graph_.in_rows[id]) {
    std::copy_n(memory_.column(id, 0), feed_.rows, to);
  } else {
    fused::copy(memory_.view(id), feed_.rows, width, {to, width, 1});
  }
}

std::optional<fused::Call> FusedProgram::call_for(Id id, const Tile& tile) {
  const Node& node = record_[id];
  const Rows& rows = tile.rows;
  Call& call = calls_.at(node.op == Op::network ? id : node.inputs[0]);
  fused::Pass& pass = call.passes[is_staged() && !call.served.empty() ? tile.index : rows.copy];
  if (node.op == Op::backward) {
    if (rests(call)) return std::nullopt;
    pass.output_gradient = memory_.view(node.inputs[1], rows);
    pass.gradient = tile.gradient;
    pass.adds = call.adds || tile.adds;
    pass.tables = executor_.tables();
    pass.input_gradients.resize(call.use.to_inputs.size());
    for (const Id part : call.parts) pass.input_gradients[record_[part].index] = memory_.view(part, rows);
    return fused::Call{call.plan, &pass, node.index, true};
  }

  pass.rows = rows.count;
  pass.inputs.resize(node.inputs.size());
  pass.sequences_by_step = feed_.sequences_by_step;
  for (size_t i = 0; i < node.inputs.size(); ++i) pass.inputs[i] = memory_.view(node.inputs[i], rows);
  if (const Node& input = record_[node.inputs[0]]; input.op == Op::pixels) {
    const auto* pixels = static_cast<const std::byte*>(sources_[input.index].data);
    const ObservationLayout& layout = encoder_.layout();
    pass.images = {feed_.picked ? pixels : pixels + rows.first * layout.bytes(),
                   feed_.picked ? feed_.picked + rows.first : nullptr,
                   layout.images().empty() ? nullptr : &layout.images()[record_.inputs[input.index].image],
                   layout.bytes(), layout.pixel_scale()};
  }
  pass.outputs = memory_.view(id, rows);
  if (call.next_state) pass.next_state = memory_.view(*call.next_state, rows);
  return fused::Call{call.plan, &pass, node.index, false};
}

}  // namespace troupe::graph
