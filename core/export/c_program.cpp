#include "core/export/c_program.hpp"

#include <cmath>

#include <fmt/args.h>
#include <fmt/format.h>

#include "core/export/c_functions.hpp"
#include "core/graph/shapes.hpp"

namespace troupe {
namespace {

using graph::Node;
using graph::Op;
using Floats = CProgram::Floats;

/// For an array of `own` shape that is broadcast to `rank` axes.
Shape steps_of(const Shape& own, size_t rank) {
  Shape steps(rank);
  for (size_t i = own.size(), step = 1; i-- > 0; step *= own[i])
    steps[rank - own.size() + i] = own[i] > 1 ? step : 0;
  return steps;
}

Floats moved_on(Floats floats, size_t count) {
  if (count > 0) floats.pointer = fmt::format("({} + {})", floats.pointer, count);
  return floats;
}

const char* formula_of(Activation activation) {
  switch (activation) {
    case Activation::tanh:
      return "tanhf({0})";
    case Activation::relu:
      return "{0} < 0 ? 0 : {0}";
    case Activation::elu:
      return "{0} < 0 ? expm1f({0}) : {0}";
    case Activation::sigmoid:
      return "1 / (1 + expf(-{0}))";
    case Activation::silu:
      return "{0} / (1 + expf(-{0}))";
    case Activation::gelu:
      return "0.5f * {0} * (1 + erff(0.70710678f * {0}))";
    case Activation::none:
      break;
  }
  return "{0}";
}

template <class T>
std::string listed(std::span<const T> values, std::string (*text_of)(T)) {
  std::string text;
  for (size_t i = 0; i < values.size(); ++i) text += (i % 8 == 0 ? "\n  " : " ") + text_of(values[i]) + ",";
  return text;
}

}  // namespace

std::string CProgram::literal(float value) {
  if (std::isnan(value)) fail("the policy has a weight that is not a number");
  if (std::isinf(value)) return value < 0 ? "-INFINITY" : "INFINITY";
  const std::string text = fmt::format("{}", value);
  return text + (text.find_first_of(".e") == std::string::npos ? ".0f" : "f");
}

Floats CProgram::constant(std::span<const float> values) {
  const std::string name = fmt::format("{}c{}", prefix_, constant_count_++);
  constants_ +=
      fmt::format("static const float {}[{}] = {{{}\n}};\n", name, values.size(), listed(values, literal));
  return {name};
}

std::string CProgram::table(std::span<const int64_t> values) {
  std::string name = fmt::format("{}c{}", prefix_, constant_count_++);
  constants_ += fmt::format("static const long {}[{}] = {{{}\n}};\n", name, values.size(),
                            listed<int64_t>(values, [](int64_t value) { return std::to_string(value); }));
  return name;
}

Floats CProgram::buffer(size_t size) {
  buffers_.push_back({size});
  return {fmt::format("v{}", buffers_.size() - 1), buffers_.size() - 1};
}

void CProgram::statement(const std::string& text, const std::vector<Floats>& used) {
  for (const Floats& floats : used) {
    if (floats.buffer == SIZE_MAX) continue;
    Buffer& own = buffers_[floats.buffer];
    own.first = std::min(own.first, own.last = statements_.size());
  }
  statements_.push_back(text);
}

std::string CProgram::function(const char* name) {
  functions_.insert(name);
  return prefix_ + name;
}

std::vector<Floats> CProgram::write(const graph::Record& record, const Outside& outside) {
  const std::vector<bool> needed = record.needed();
  std::vector<Floats> values(record.size());
  for (graph::Id id = 0; id < record.size(); ++id) {
    if (!needed[id]) continue;
    std::vector<Floats> inputs;
    inputs.reserve(record[id].inputs.size());
    for (const graph::Id input : record[id].inputs) inputs.push_back(values[input]);
    values[id] = write_node(record, record[id], inputs, outside);
  }
  std::vector<Floats> outputs;
  outputs.reserve(record.outputs.size());
  for (const auto& [name, id] : record.outputs) outputs.push_back(values[id]);
  return outputs;
}

void CProgram::loop(const Shape& shape, const Strided& result, const std::string& formula,
                    std::vector<Strided> operands) {
  operands.push_back(result);
  std::string text;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] > 1) text += fmt::format("for (long i{0} = 0; i{0} < {1}; ++i{0}) ", axis, shape[axis]);
  }
  fmt::dynamic_format_arg_store<fmt::format_context> elements;
  std::vector<Floats> used;
  std::string element;
  for (const auto& [floats, steps] : operands) {
    std::vector<std::string> terms;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] > 1 && steps[axis] > 0)
        terms.push_back(steps[axis] > 1 ? fmt::format("i{} * {}", axis, steps[axis])
                                        : fmt::format("i{}", axis));
    }
    if (terms.empty()) terms.emplace_back("0");
    elements.push_back(element = fmt::format("{}[{}]", floats.pointer, fmt::join(terms, " + ")));
    used.push_back(floats);
  }
  statement(fmt::format("{}{} = {};", text, element, fmt::vformat(formula, elements)), used);
}

Floats CProgram::elementwise(const graph::Record& record, const Node& node, const std::vector<Floats>& x,
                             const std::string& formula) {
  std::vector<Strided> operands;
  operands.reserve(x.size());
  for (size_t i = 0; i < x.size(); ++i)
    operands.push_back({x[i], steps_of(record[node.inputs[i]].shape, node.shape.size())});
  Floats result = buffer(node.width);
  loop(node.shape, {result, steps_of(node.shape, node.shape.size())}, formula, operands);
  return result;
}

Floats CProgram::call(const char* name, const std::string& arguments, std::vector<Floats> used, size_t size) {
  Floats result = used.emplace_back(buffer(size));
  statement(fmt::format("{}({}, {});", function(name), arguments, result.pointer), used);
  return result;
}

std::string CProgram::window_of(const Node& node, const Shape& from) {
  Shape sizes{graph::size_of(std::span(from).first(from.size() - 3))};
  sizes.insert(sizes.end(), from.end() - 3, from.end());
  sizes.insert(sizes.end(), node.shape.end() - 3, node.shape.end());
  sizes.insert(sizes.end(), node.sizes.begin(), node.sizes.begin() + 6);
  return table(std::vector<int64_t>(sizes.begin(), sizes.end()));
}

Floats CProgram::write_node(const graph::Record& record, const Node& node, const std::vector<Floats>& x,
                            const Outside& outside) {
  const auto input = [&](size_t i) -> const Node& { return record[node.inputs[i]]; };
  const auto each = [&](const char* formula) { return elementwise(record, node, x, formula); };
  const auto with = [](const auto&... arguments) {
    return fmt::format("{}", fmt::join(std::array{fmt::to_string(arguments)...}, ", "));
  };
  const auto at = [&](size_t i) { return x[i].pointer; };
  const size_t rank = node.shape.size(), last = node.shape.back();
  const auto inner = [&] { return graph::size_of(std::span(node.shape).subspan(node.axis() + 1)); };
  const auto outer = [&] { return graph::size_of(std::span(node.shape).first(node.axis())); };
  switch (node.op) {
      // clang-format off
    case Op::constant: return constant(node.values);
    case Op::exp: return each("{0} < -80 ? 0 : expf({0} > 80 ? 80 : {0})");
    case Op::log: return each("logf({0})");
    case Op::sqrt: return each("sqrtf({0})");
    case Op::sin: return each("sinf({0})");
    case Op::floor: return each("floorf({0})");
    case Op::activate: return each(formula_of(node.activation()));
    case Op::add: return each("{0} + {1}");
    case Op::subtract: return each("{0} - {1}");
    case Op::multiply: return each("{0} * {1}");
    case Op::divide: return each("{0} / {1}");
    case Op::less: return each("{0} < {1} ? 1.0f : 0.0f");
    case Op::equal: return each("{0} == {1} ? 1.0f : 0.0f");
    case Op::where: return each("{0} != 0 ? {1} : {2}");
    case Op::spread: case Op::broadcast: return input(0).width == node.width ? x[0] : each("{0}");
    case Op::stop_gradient: case Op::reshape: return x[0];
    case Op::next_state: return next_state_;
    case Op::softmax: return call("softmax", with(at(0), node.width / last, last), x, node.width);
    // clang-format on
    case Op::sum:
    case Op::highest:
    case Op::argmax:
      return call("reduce",
                  with(at(0), static_cast<int>(node.op) - static_cast<int>(Op::sum), outer(),
                       input(0).shape[node.axis()], inner()),
                  x, node.width);
    case Op::ramp_sum:
    case Op::huber_sum:
      return call("ramp_sum",
                  with(at(0), at(1), input(1).width > 1 ? 1 : 0, node.width, at(2), at(3),
                       input(3).width > 1 ? 1 : 0, input(2).width, node.op == Op::huber_sum ? 1 : 0),
                  x, node.width);
    case Op::slice: {
      Floats start = moved_on(x[0], node.index * inner());
      if (outer() == 1) return start;
      Floats result = buffer(node.width);
      loop(node.shape, {result, steps_of(node.shape, rank)}, "{0}",
           {{start, steps_of(input(0).shape, rank)}});
      return result;
    }
    case Op::concatenate: {
      Floats result = buffer(node.width);
      for (size_t i = 0, first = 0; i < x.size(); first += input(i++).shape[node.axis()]) {
        loop(input(i).shape, {moved_on(result, first * inner()), steps_of(node.shape, rank)}, "{0}",
             {{x[i], steps_of(input(i).shape, rank)}});
      }
      return result;
    }
    case Op::transpose: {
      Shape steps;
      for (const size_t axis : node.sizes) steps.push_back(steps_of(input(0).shape, rank)[axis]);
      Floats result = buffer(node.width);
      loop(node.shape, {result, steps_of(node.shape, rank)}, "{0}", {{x[0], steps}});
      return result;
    }
    case Op::linear:
      return call("linear", with(at(0), at(1), at(2), node.width / last, input(0).shape.back(), last), x,
                  node.width);
    case Op::matmul: {
      const size_t rows = node.shape[rank - 2];
      return call("matmul", with(at(0), at(1), node.width / rows / last, rows, input(0).shape.back(), last),
                  x, node.width);
    }
    case Op::convolution:
      return call("convolution", with(at(0), at(1), at(2), window_of(node, input(0).shape)), x, node.width);
    case Op::max_pool:
    case Op::average_pool:
      return call("pool", with(at(0), node.op == Op::average_pool ? 1 : 0, window_of(node, input(0).shape)),
                  x, node.width);
    case Op::normalise:
      return call("normalise",
                  with(at(0), at(1), at(2), node.width / last, last, node.index != 0 ? 1 : 0,
                       literal(node.values[0])),
                  x, node.width);
    case Op::embedding: {
      Floats result = buffer(node.width);
      statement(fmt::format("if (!{}({})) return {};", function("embedding"),
                            with(at(0), input(0).shape[0], last, at(1), input(1).width, result.pointer),
                            bad_input_),
                {x[0], x[1], result});
      return result;
    }
    case Op::lstm:
    case Op::gru: {
      const bool is_gru = node.op == Op::gru;
      const Floats sums = call(
          "linear", with(at(1), at(2), at(is_gru ? 3 : 0), 1, node.width, input(0).width), x, input(0).width);
      return next_state_ =
                 is_gru ? call("gru", with(at(0), sums.pointer, at(1), node.width), {x[0], x[1], sums},
                               node.width)
                        : call("lstm", with(sums.pointer, at(1), node.width), {x[1], sums}, 2 * node.width);
    }
      // clang-format off
    case Op::parameter: case Op::column: case Op::observation: case Op::pixels: case Op::state: case Op::argument:
    case Op::network:
      return outside(node, x);
    // No greedy action has these.
    case Op::noise: case Op::scheduled: case Op::weight: case Op::context: case Op::output_gradient:
    case Op::activate_to_input: case Op::custom_metric: case Op::scan: case Op::next_row: case Op::batch_mean:
    case Op::total: case Op::random: case Op::custom: case Op::foreign: case Op::backward: case Op::backward_part:
    case Op::linear_to_input: case Op::linear_to_weight: case Op::convolution_to_input: case Op::convolution_to_weight:
    case Op::embedding_to_table: case Op::normalise_to_input: case Op::normalise_to_weight: case Op::pool_to_input:
    case Op::softmax_to_input: case Op::cell_to_gates: case Op::hidden_before:
      break;
      // clang-format on
  }
  fail<UsageError>("a C file cannot hold the operation {}", traits_of(node.op).name);
}

CProgram::Text CProgram::finish() const {
  Text text;
  for (const std::string& name : functions_) {
    std::string source(c_function(name));
    text.definitions += source.insert(source.find(" " + name + "(") + 1, prefix_);
  }
  text.definitions += "\n" + constants_;
  // Each takes the lowest place that no buffer has while it is in use.
  std::vector<size_t> starts;
  for (const Buffer& own : buffers_) {
    std::vector<std::pair<size_t, size_t>> taken;
    for (size_t i = 0; i < starts.size(); ++i) {
      if (buffers_[i].last >= own.first && own.last >= buffers_[i].first)
        taken.emplace_back(starts[i], starts[i] + buffers_[i].size);
    }
    std::ranges::sort(taken);
    size_t start = 0;
    for (const auto& [begin, end] : taken) start = start + own.size > begin ? std::max(start, end) : start;
    text.body += fmt::format("  float *const v{} = memory->work + {};\n", starts.size(), start);
    text.work_size = std::max(text.work_size, starts.emplace_back(start) + own.size);
  }
  for (const std::string& statement : statements_) text.body += "  " + statement + "\n";
  return text;
}

}  // namespace troupe
