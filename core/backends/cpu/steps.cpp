// What a `FusedProgram` does for each node that is not a network call.

#include "core/backends/cpu/networks/lowering.hpp"
#include "core/backends/cpu/program.hpp"

namespace troupe::graph {
namespace {

using kernels::Arithmetic;
using kernels::max_lanes;

template <class T>
void gather_as(const void* source, size_t width, const uint32_t* picked, size_t first, size_t rows,
               fused::View to) {
  for (size_t j = 0; j < width; ++j) {
    const T* from = static_cast<const T*>(source) + j;
    float* column = to.from(0, j).data;
    if (picked) {
      for (size_t i = 0; i < rows; ++i) column[i] = static_cast<float>(from[picked[first + i] * width]);
    } else {
      for (size_t i = 0; i < rows; ++i) column[i] = static_cast<float>(from[(first + i) * width]);
    }
  }
}

auto* gather_for(DType type) {
  return type == DType::f32   ? gather_as<float>
         : type == DType::u8  ? gather_as<uint8_t>
         : type == DType::i32 ? gather_as<int32_t>
         : type == DType::i64 ? gather_as<int64_t>
                              : gather_as<double>;
}

float counted_mean(const float* values, const float* counted, size_t rows) {
  // Several sums, so that no addition waits for the last.
  std::array<double, 4> sums{};
  size_t count = 0;
  for (size_t i = 0; i < rows; ++i) {
    sums[i % sums.size()] += counted[i] != 0 ? values[i] : 0;
    count += counted[i] != 0 ? 1 : 0;
  }
  return static_cast<float>((sums[0] + sums[1] + sums[2] + sums[3]) /
                            static_cast<double>(std::max<size_t>(count, 1)));
}

/// For one row, as a `ThreadPool` counts it.
size_t work_of(const Record& record, const Node& node) {
  if (node.op == Op::ramp_sum || node.op == Op::huber_sum)
    return 8 * node.width * record[node.inputs[2]].width;
  const bool gathers = node.op == Op::column || node.op == Op::observation;
  const bool is_slow =
      node.op == Op::exp || node.op == Op::log || node.op == Op::sin || node.op == Op::activate;
  return node.width * fused::work_of_moving * (gathers ? 10 : is_slow ? 4 : 1);
}

}  // namespace

void FusedProgram::make_steps() {
  stages_.clear();
  for (const Timetable::Stage& planned : timetable_.stages) {
    Stage& stage = stages_.emplace_back();
    add_steps(planned.before, stage.before);
    for (const auto& [calls, arithmetic] : planned.levels) {
      Level& level = stage.levels.emplace_back();
      level.calls = calls;
      add_steps(arithmetic, level.arithmetic);
      for (const Id id : arithmetic)
        level.work += record_[id].op == Op::pixels || graph_.is_alias(id) ? 0 : work_of(record_, record_[id]);
    }
  }
}

void FusedProgram::add_steps(std::span<const Id> ids, std::vector<Step>& steps) {
  std::vector<kernels::Instruction> instructions;
  const auto flush = [&] {
    if (instructions.empty()) return;
    steps.emplace_back([this, list = std::exchange(instructions, {})](const Rows& rows) {
      kernels::execute(list, memory_.start(rows), rows.count);
    });
  };
  for (const Id id : ids) {
    const Node& node = record_[id];
    if (graph_.is_instruction(id)) {
      add_instructions(id, instructions);
      continue;
    }
    Step step = node.across_batch() ? batch_step(id) : node.uniform ? uniform_step(id) : row_step(id);
    if (!step) continue;
    if (!node.inputs.empty()) flush();
    steps.push_back(std::move(step));
  }
  flush();
}

void FusedProgram::add_instructions(Id id, std::vector<kernels::Instruction>& instructions) const {
  const Node& node = record_[id];
  const auto operand = [&](size_t i) { return memory_.lanes(node.inputs[i < node.inputs.size() ? i : 0]); };
  if (node.op <= Op::argmax) {
    const size_t columns = node.op >= Op::sum ? record_[node.inputs[0]].width : node.width;
    instructions.push_back({fused::arithmetic_of(node), columns, memory_.lanes(id), operand(0), operand(1),
                            operand(2), operand(3),
                            node.inputs.size() == 4 ? record_[node.inputs[2]].width : 0});
    return;
  }
  for (size_t i = 0, column = 0; i < node.inputs.size(); ++i) {
    const size_t columns = node.op == Op::spread ? node.width : record_[node.inputs[i]].width;
    instructions.push_back(
        {Arithmetic::copy, columns, memory_.lanes(id, column), operand(i), operand(i), operand(i)});
    column += columns;
  }
}

FusedProgram::Step FusedProgram::uniform_step(Id id) {
  const Node& node = record_[id];
  const auto set = [data = memory_.column(id, 0)](size_t column, float number) {
    std::fill_n(data + column * max_lanes, max_lanes, number);
  };
  switch (node.op) {
    case Op::constant:
      for (size_t j = 0; j < node.width; ++j) set(j, node.values[j]);
      return nullptr;
    case Op::scheduled:
      return [=, this, &node](const Rows&) {
        set(0, static_cast<float>(record_.schedules[node.index](feed_.clock)));
      };
    case Op::weight:
      return [=, this](const Rows&) { set(0, feed_.weight); };
    case Op::parameter:
      return [=, this, &node, offset = model_.tensors()[node.index].offset](const Rows&) {
        const float* values = executor_.weights(node.at, offset + node.width) + offset;
        for (size_t j = 0; j < node.width; ++j) set(j, values[j]);
      };
    default:
      return nullptr;
  }
}

FusedProgram::Step FusedProgram::row_step(Id id) {
  const Node& node = record_[id];
  switch (node.op) {
    case Op::column:
      return [=, this, &node](const Rows& rows) {
        const Source& source = sources_[node.index];
        gather_for(source.type)(source.data, node.width, feed_.picked, rows.first, rows.count,
                                memory_.view(id, rows));
      };
    case Op::observation:
      return [=, this, &node, bytes = encoder_.layout().bytes()](const Rows& rows) {
        const auto* observations = static_cast<const std::byte*>(sources_[node.index].data);
        const fused::View to = memory_.view(id, rows);
        feed_.picked ? encoder_.encode(observations, feed_.picked + rows.first, rows.count, to.data,
                                       to.by_row, node.width)
                     : encoder_.encode(observations + rows.first * bytes, nullptr, rows.count, to.data,
                                       to.by_row, node.width);
      };
    case Op::state:
      return [=, this, &node](const Rows& rows) {
        const auto* floats = static_cast<const float*>(sources_[node.index].data);
        const bool only_starts = !feed_.sequences_by_step.empty();
        const size_t end =
            std::min(rows.first + rows.count, only_starts ? feed_.sequences_by_step[0] : SIZE_MAX);
        for (size_t i = 0; rows.first + i < end; ++i) {
          const size_t row = feed_.picked ? feed_.picked[rows.first + i] : rows.first + i;
          std::copy_n(floats + row * node.width, node.width, memory_.view(id, rows).row(i));
        }
      };
    case Op::noise:
      return [=, this, &node](const Rows& rows) {
        for (size_t j = 0; j < node.width; ++j)
          std::copy_n((*feed_.noise)[node.index + j] + rows.first, rows.count, memory_.column(id, j, rows));
      };
    case Op::reshape:
      return [=, this, &node](const Rows& rows) {
        fused::copy(memory_.view(node.inputs[0], rows), rows.count, node.width, memory_.view(id, rows));
      };
    case Op::add:
      return [=, this, &node](const Rows& rows) {
        const fused::View to = memory_.view(id, rows);
        const size_t count = rows.count * to.by_row;
        std::copy_n(memory_.view(node.inputs[0], rows).data, count, to.data);
        kernels::blend({to.data, count}, 1, {memory_.view(node.inputs[1], rows).data, count}, 1);
      };
    default:
      return nullptr;
  }
}

FusedProgram::Step FusedProgram::batch_step(Id id) {
  return [=, this, &node = record_[id]](const Rows&) {
    const size_t rows = feed_.rows;
    const float* second = memory_.column(node.inputs.back(), 0);
    for (size_t j = 0; j < node.width; ++j) {
      const float* x = memory_.column(node.inputs[0], j);
      float* y = memory_.column(id, j);
      if (node.op == Op::batch_mean) {
        std::fill_n(y, max_lanes, counted_mean(x, second, rows));
      } else if (node.op == Op::next_row) {
        *std::copy_n(x + 1, rows - 1, y) = 0;
      } else {
        float later = 0;
        for (size_t i = rows; i-- > 0;) y[i] = later = x[i] + second[i] * later;
      }
    }
  };
}

}  // namespace troupe::graph
