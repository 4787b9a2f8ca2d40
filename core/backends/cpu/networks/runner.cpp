#include "core/backends/cpu/networks/runner.hpp"

#include <cstring>
#include <ranges>

namespace troupe::fused {
namespace {

using kernels::max_lanes;

/// Where tasks cost nothing to cut, each thread has this many, so that all finish together.
constexpr size_t fine_tasks = 8;

size_t parts_of(size_t whole, size_t part) {
  return (whole + part - 1) / part;
}

Frame frame_of(const Call& call, Workspace& workspace, Matrix& passing) {
  return {.plan = *call.plan,
          .pass = *call.pass,
          .workspace = workspace,
          .passing = passing[0],
          .output_gradient = call.pass->output_gradient,
          .rows = call.pass->rows};
}

Frame frame_alone(const Call& call, Workspace& workspace) {
  workspace.passing.resize(1, call.plan->passing.floats(call.pass->rows));
  return frame_of(call, workspace, workspace.passing);
}

void make_room(const Call& call) {
  if (!call.is_backward)
    call.pass->kept.resize(1, call.plan->batch_floats + call.plan->kept.floats(call.pass->rows));
}

/// `room` is the most rows that such a frame has.
void run_blocks(const Segment& segment, Frame frame, size_t room) {
  const size_t begin = frame.first, end = begin + frame.rows;
  frame.block = std::min(segment.block, room);
  frame.workspace.local.resize(1, segment.local.floats(frame.block));
  for (; frame.first < end; frame.first += frame.rows) {
    frame.rows = std::min(frame.block, end - frame.first);
    frame.goes_on = frame.first > begin;
    for (const Step& step : segment.steps) step.run(frame);
  }
}

void run_apart(const Step& step, Frame frame) {
  if (step.kind == Step::Kind::once) frame.rows = 1;
  step.run(frame);
}

void begin_sum(const Segment& segment, Pass& pass, size_t most_tasks, TreeSum& sum) {
  sum.begin(parts_of(pass.rows, segment.leaf_rows), segment.sum_floats, most_tasks,
            pass.kept[0] + segment.first_sum);
}

void run_branch(const Segment& segment, const Frame& all, TreeSum& sum, size_t task) {
  sum.run_task(task, all.workspace.spare_sums, [&](size_t leaf, float* into) {
    Frame own = all;
    own.first = leaf * segment.leaf_rows;
    own.rows = std::min(segment.leaf_rows, all.rows - own.first);
    own.leaf = into;
    own.first_sum = segment.first_sum;
    run_blocks(segment, own, std::min(segment.leaf_rows, all.rows));
  });
}

/// Keeps only those of the frame's rows whose gradient is not 0, in that and in the pass. Returns them.
std::span<const uint32_t> compact(Frame& frame) {
  Matrix& compacted = frame.workspace.compacted;
  compacted.resize(frame.plan.outputs, frame.pass.rows);
  std::vector<uint32_t>& moving = frame.workspace.moving_rows;
  moving.resize(frame.rows);
  size_t count = 0;
  for (uint32_t row = 0; row < frame.rows; ++row) {
    bool moves = false;
    for (size_t j = 0; j < compacted.rows(); ++j)
      moves |=
          (compacted[j][frame.first + count] = *frame.output_gradient.from(frame.first + row, j).data) != 0;
    moving[count] = row;
    count += static_cast<size_t>(moves);
  }
  for (size_t storage = 0; storage < frame.plan.storages.size(); ++storage) {
    if (frame.plan.storages[storage].home != Storage::Home::kept) continue;
    const View own = frame.view({storage});
    for (size_t row = 0; row < count; ++row) {
      if (moving[row] != row) std::memcpy(own.row(row), own.row(moving[row]), sizeof(float) * own.by_row);
    }
  }
  frame.output_gradient = View::of_columns(compacted);
  frame.rows = count;
  return {moving.data(), count};
}

/// Puts the first rows in the places of those that were moving, with zeros between.
void spread(View view, std::span<const uint32_t> moving, size_t rows, size_t units, Matrix& aside) {
  aside.resize(units, rows + max_lanes);
  copy(view, moving.size(), units, View::of_columns(aside));
  for (size_t j = 0; j < units && view.by_unit != 1; ++j) std::fill_n(view.from(0, j).data, rows, 0);
  for (size_t row = 0; row < rows && view.by_unit == 1; ++row) std::fill_n(view.row(row), units, 0);
  for (size_t j = 0; j < units; ++j) {
    for (size_t i = 0; i < moving.size(); ++i) *view.from(moving[i], j).data = aside[j][i];
  }
}

/// Where a loss takes the lower of two critics, each has a gradient in only half the rows.
void run_compacted(const Call& call, Part part, Workspace& workspace) {
  const auto [first, rows] = part.of(call.pass->rows, max_lanes);
  Frame frame = frame_alone(call, workspace);
  frame.first = first;
  frame.rows = rows;
  const std::span<const uint32_t> moving = compact(frame);
  for (const Segment& segment : call.segments()) run_blocks(segment, frame, rows);
  for (const Storage& storage : call.plan->storages) {
    if (storage.home != Storage::Home::input_gradient) continue;
    spread(call.pass->input_gradients[storage.index].from(first), moving, rows,
           call.plan->input_widths[storage.index], workspace.spread);
  }
}

/// For work that costs more the more it is cut: each thread has about two tasks of a job.
size_t even_parts(size_t work, size_t all_work, size_t threads) {
  return threads == 1 ? 1 : std::max<size_t>((2 * threads * work + all_work / 2) / all_work, 1);
}

/// Each slice reads all the weights. Large ones do not mind, and so are cut further, in case one core is
/// slower.
size_t slices_of(size_t rows, size_t threads, size_t parts) {
  constexpr size_t large = 128;
  return std::clamp<size_t>(rows / max_lanes, 1, std::min(threads, std::max(parts, rows / large)));
}

/// Nobody knows how many rows a pass that compacts will keep. So it goes with other calls' sums, whose many
/// tasks even that out.
bool is_due_whole(const Call& call, size_t stage, size_t stages) {
  return call.compacts() && stage == (stages > 2 ? 1 : 0);
}

size_t work_in(const Call& call, size_t stage, size_t stages) {
  if (call.compacts()) return is_due_whole(call, stage, stages) ? call.work() : 0;
  return stage < call.segments().size() ? call.segments()[stage].work(call.pass->rows) : 0;
}

}  // namespace

size_t Call::work() const {
  size_t total = 0;
  for (const Segment& segment : segments()) total += segment.work(pass->rows);
  return compacts() ? total / 2 : total;
}

void Runner::run(const Call& call, size_t thread) {
  Workspace& workspace = workspaces_[thread];
  if (call.compacts()) return run_compacted(call, {}, workspace);
  make_room(call);
  const Frame all = frame_alone(call, workspace);
  for (const Segment& segment : call.segments()) {
    if (segment.runs_apart) {
      for (const Step& step : segment.steps) run_apart(step, all);
    } else if (segment.sum_floats > 0) {
      TreeSum sum;
      begin_sum(segment, *call.pass, 1, sum);
      run_branch(segment, all, sum, 0);
    } else {
      run_blocks(segment, all, all.rows);
    }
  }
}

void Runner::run(std::span<const Call> calls, ThreadPool& pool) {
  size_t all_work = 0, most_work = 0, stages = 1;
  for (const Call& call : calls) {
    all_work += call.work();
    most_work = std::max(most_work, call.work());
    stages = std::max(stages, call.segments().size());
  }
  // A small network's numbers had better all stay with one core.
  const size_t threads = pool.threads_for(all_work);
  if (threads == 1 || (calls.size() > 1 && pool.threads_for(most_work / 4) == 1)) {
    for (const Call& call : calls) whole_calls_.add(call.network, call.work(), &call);
    return whole_calls_.run(pool, threads, [this](const Call* call, size_t thread) { run(*call, thread); });
  }

  if (divided_.size() < calls.size()) divided_.resize(calls.size());
  for (size_t i = 0; i < calls.size(); ++i) {
    make_room(calls[i]);
    divided_[i].call = &calls[i];
    divided_[i].passing.resize(1, calls[i].plan->passing.floats(calls[i].pass->rows));
  }
  for (size_t stage = 0; stage < stages; ++stage)
    run_stage(std::span(divided_).first(calls.size()), stage, stages, pool);
}

void Runner::run_stage(std::span<Divided> calls, size_t stage, size_t stages, ThreadPool& pool) {
  size_t all_work = 1;
  for (const Divided& own : calls) all_work += work_in(*own.call, stage, stages);
  const size_t threads = pool.threads_for(all_work);
  for (Divided& own : calls) {
    const Call& call = *own.call;
    own.sum.begin(1, 0, 1, nullptr);
    if (is_due_whole(call, stage, stages)) {
      add_tasks({.of = &own}, call.work(),
                slices_of(call.pass->rows, threads, even_parts(call.work(), all_work, threads)), 1);
    } else if (!call.compacts() && stage < call.segments().size()) {
      cut(own, call.segments()[stage], threads, all_work);
    }
  }
  tasks_.run(pool, threads, [this](const Task& task, size_t thread) { perform(task, workspaces_[thread]); });

  size_t joining = 0;
  for (const Divided& own : calls) joining += own.sum.joining_work();
  const size_t parts = pool.threads_for(joining);
  pool.run(parts, parts, [&](size_t part, size_t /*thread*/) {
    for (Divided& own : calls) own.sum.join({part, parts});
  });
}

void Runner::cut(Divided& own, const Segment& segment, size_t threads, size_t all_work) {
  Pass& pass = *own.call->pass;
  const size_t rows = pass.rows;
  const size_t work = segment.work(rows);
  Task task{.of = &own, .segment = &segment};
  if (segment.runs_apart) {
    // In the order of the weights, so that the thread which finds a gradient also applies it.
    for (const Step& step : std::views::reverse(segment.steps)) {
      task.step = &step;
      const size_t sequences = pass.sequences_by_step.empty() ? rows : pass.sequences_by_step[0];
      const size_t most = step.kind == Step::Kind::sequences ? std::min(sequences / 4, threads) : step.parts;
      add_tasks(task, step.work_on(rows), 1,
                std::max<size_t>(std::min(most, even_parts(step.work_on(rows), all_work, threads)), 1));
    }
  } else if (segment.sum_floats > 0) {
    begin_sum(segment, pass, threads * fine_tasks, own.sum);
    add_tasks(task, work, own.sum.tasks(), 1);
  } else if (segment.least_rows < SIZE_MAX) {
    const size_t each = std::clamp<size_t>(rows / segment.block / threads, 1, fine_tasks);
    add_tasks(task, work, std::clamp<size_t>(rows / segment.least_rows, 1, each * threads), 1);
  } else if (const size_t vectors = segment.steps[0].parts; vectors > 1) {
    // One large product, in pieces that are about as long as they are wide.
    size_t strips = std::min(threads, vectors);
    while (strips > 1 && (threads % strips != 0 || strips * strips * rows > threads * vectors * max_lanes))
      --strips;
    const size_t slices = std::clamp<size_t>(rows / max_lanes, 1, threads / strips);
    add_tasks(task, work, slices, std::min(vectors, threads / slices));
  } else {
    add_tasks(task, work, slices_of(rows, threads, even_parts(work, all_work, threads)), 1);
  }
}

void Runner::add_tasks(Task task, size_t work, size_t row_parts, size_t parts) {
  for (size_t i = 0; i < row_parts * parts; ++i) {
    task.rows = {i / parts, row_parts};
    task.part = {i % parts, parts};
    tasks_.add(task.of->call->network, work / (row_parts * parts), task);
  }
}

void Runner::perform(const Task& task, Workspace& workspace) {
  if (!task.segment) return run_compacted(*task.of->call, task.rows, workspace);
  const Segment& segment = *task.segment;
  Frame frame = frame_of(*task.of->call, workspace, task.of->passing);
  frame.part = task.part;
  if (task.step) return run_apart(*task.step, frame);
  if (segment.sum_floats > 0) return run_branch(segment, frame, task.of->sum, task.rows.index);
  // A narrow head writes whole vectors of rows.
  const auto [first, rows] = task.rows.of(frame.rows, segment.least_rows < SIZE_MAX ? 1 : max_lanes);
  frame.first = first;
  frame.rows = rows;
  run_blocks(segment, frame, rows);
}

}  // namespace troupe::fused
