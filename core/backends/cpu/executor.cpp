#include "core/backends/cpu/executor.hpp"

#include <cmath>
#include <utility>

#include "core/backends/cpu/program.hpp"

namespace troupe::graph {
namespace {

using Range = ParameterStore::Range;

/// The flat buffers are cut into cells of this many floats, whatever the threads.
constexpr size_t cell_floats = 1 << 10;

/// Calls `visit` on what lies both in these ranges and `within`, a cell at a time.
template <class Visit>
void for_pieces(std::span<const Range> ranges, Range within, const Visit& visit) {
  for (const Range& range : ranges) {
    const size_t end = std::min(range.end, within.end);
    for (size_t at = std::max(range.begin, within.begin); at < end;) {
      const size_t next = std::min((at / cell_floats + 1) * cell_floats, end);
      visit(Range{std::exchange(at, next), next});
    }
  }
}

}  // namespace

FusedExecutor::FusedExecutor(const ExecutorSpec& spec)
    : model_(spec.model),
      pool_(spec.pool ? spec.pool : std::make_shared<ThreadPool>(1)),
      runner_(pool_->threads()),
      dense_size_(model_.size()) {
  for (size_t i = 0; i < model_.networks().size(); ++i) {
    networks_.push_back({fused::Network(model_.networks()[i]), i, At::current});
    targets_.push_back({fused::Network(model_.networks()[i]), i, At::target});
  }
  if (spec.results == 0) return;
  for (const Buffer kind : {Buffer::weights, Buffer::gradient, Buffer::first_moment, Buffer::second_moment})
    buffers_[index(kind)].resize(model_.size());
  buffers_[index(Buffer::targets)].resize(spec.has_targets ? model_.size() : 0);
  buffers_[index(Buffer::results)].resize(spec.results);
  weights_ = buffer(Buffer::weights);
  for (const TensorSpec& tensor : model_.tensors()) {
    if (tensor.rows != RowRule::sparse) continue;
    tables_.emplace_back(Table{tensor.offset, tensor.shape[0], tensor.shape[1]});
    dense_size_ -= tensor.size;
  }
}

template <class Visit>
void FusedExecutor::share_cells(size_t work, const Visit& visit) {
  const size_t threads = pool_->threads_for(dense_size_ * work), cells = model_.size() / cell_floats + 1;
  if (threads == 1) return visit(Range{0, model_.size()});
  // Any other tensors go with the network before them.
  const std::span<const NetworkSpec> networks = model_.networks();
  for (size_t i = 0, first = 0; first < cells; ++i) {
    const size_t end = i + 1 < networks.size() ? networks[i + 1].offset / cell_floats : cells;
    const size_t parts = (6 * threads * (end - first) + cells - 1) / cells;
    for (size_t part = 0; part < parts; ++part) {
      const auto [own, count] = fused::Part{part, parts}.of(end - first);
      if (count > 0)
        cells_.add(i, (end - first) * cell_floats / parts,
                   {(first + own) * cell_floats, (first + own + count) * cell_floats});
    }
    first = end;
  }
  cells_.run(*pool_, threads, [&](Range range, size_t /*thread*/) { visit(range); });
}

void FusedExecutor::read(Buffer buffer, std::span<float> into) const {
  // In one piece, a large copy would bypass the cache, where the pages that it goes to have just been
  // cleared.
  constexpr size_t piece = 1 << 16;
  pool_->run((into.size() + piece - 1) / piece, pool_->threads_for(into.size() * fused::work_of_moving / 4),
             [&](size_t i, size_t /*thread*/) {
               std::copy_n(&buffers_[index(buffer)][i * piece], std::min(piece, into.size() - i * piece),
                           &into[i * piece]);
             });
}

int64_t FusedExecutor::refresh_copy(std::span<float> copy, int64_t version) const {
  const auto take = [&](Range range) {
    const size_t end = std::min(range.end, copy.size());
    if (range.begin < end) std::copy_n(&weights_[range.begin], end - range.begin, &copy[range.begin]);
  };
  size_t done = 0;
  for (const fused::TouchedRows& own : tables_) {
    take({std::exchange(done, own.table.range().end), own.table.begin});
    for (size_t row = 0; row < own.table.rows; ++row) {
      if (own.moved_at[row] >= version) take(own.table.row(row));
    }
  }
  take({done, copy.size()});
  return version_ + 1;
}

void FusedExecutor::read_outcome(std::span<float> into) const {
  read(Buffer::gradient, into.first(size(Buffer::gradient)));
  read(Buffer::results, into.last(size(Buffer::results)));
}

void FusedExecutor::write(Buffer buffer, std::span<const float> values) {
  std::ranges::copy(values, buffers_[index(buffer)].begin());
  for (fused::TouchedRows& touched : tables_) {
    if (buffer == Buffer::gradient) touched.find(values);
    if (buffer == Buffer::weights) std::ranges::fill(touched.moved_at, version_ + 1);
  }
  changed(buffer);
}

void FusedExecutor::step_groups(std::span<const GroupStep> groups) {
  squares_.assign((model_.size() / cell_floats + 1) * groups.size(), 0);
  share_cells(fused::work_of_moving, [&](Range own) {
    for (size_t g = 0; g < groups.size(); ++g) {
      for_pieces(groups[g].ranges, own, [&](Range range) {
        squares_[range.begin / cell_floats * groups.size() + g] +=
            kernels::dot(part(Buffer::gradient, range), part(Buffer::gradient, range));
      });
    }
  });
  scales_.resize(groups.size());
  float total = 0;
  for (size_t g = 0; g < groups.size(); ++g) {
    float squares = 0;
    for (size_t at = g; at < squares_.size(); at += groups.size()) squares += squares_[at];
    for (const Table& table : groups[g].sparse) {
      for (const size_t row : touched_at(tables(), table.begin).in_order())
        squares +=
            kernels::dot(part(Buffer::gradient, table.row(row)), part(Buffer::gradient, table.row(row)));
    }
    scales_[g] = std::min(groups[g].max_norm / (std::sqrt(squares) + 1e-6F), 1.0F);
    total += squares;
  }
  buffer(Buffer::results).back() = std::sqrt(total);
  if (!kernels::all_finite(buffer(Buffer::results))) return;

  share_cells(3 * fused::work_of_moving, [&](Range own) {
    for (size_t g = 0; g < groups.size(); ++g) {
      for_pieces(groups[g].decayed, own, [&](Range range) {
        kernels::blend(part(Buffer::weights, range), 1 - groups[g].decay, part(Buffer::weights, range), 0);
      });
      for_pieces(groups[g].assigned, own, [&](Range range) {
        kernels::blend(part(Buffer::weights, range), 1, part(Buffer::gradient, range), -1);
      });
      for_pieces(groups[g].ranges, own, [&](Range range) { adam(range, scales_[g], groups[g].adam); });
    }
  });
  for (size_t g = 0; g < groups.size(); ++g) {
    for (const Table& table : groups[g].sparse) {
      fused::TouchedRows& touched = touched_at(tables(), table.begin);
      for (const size_t row : touched.in_order()) {
        if (!touched.moves(buffer(Buffer::gradient), row)) continue;
        adam(table.row(row), scales_[g], groups[g].adam);
        touched.moved_at[row] = version_ + 1;
      }
    }
  }
  project_rows(groups);
  changed(Buffer::weights);
}

void FusedExecutor::adam(Range range, float scale, const kernels::AdamFactors& factors) {
  kernels::adam(part(Buffer::weights, range), part(Buffer::gradient, range).data(),
                part(Buffer::first_moment, range).data(), part(Buffer::second_moment, range).data(), scale,
                factors);
}

/// A row belongs to the cell that it starts in.
void FusedExecutor::project_rows(std::span<const GroupStep> groups) {
  if (std::ranges::all_of(groups, [](const GroupStep& group) { return group.unit.empty(); })) return;
  share_cells(fused::work_of_moving, [&](Range own) {
    for (const GroupStep& group : groups) {
      for (const Table& table : group.unit) {
        const auto first_from = [&](size_t place) {
          return std::min((std::max(place, table.begin) - table.begin + table.width - 1) / table.width,
                          table.rows);
        };
        for (size_t row = first_from(own.begin), end = first_from(own.end); row < end; ++row)
          kernels::to_unit_length(part(Buffer::weights, table.row(row)));
      }
    }
  });
}

void FusedExecutor::move_targets(std::span<const Range> ranges, float share) {
  share_cells(fused::work_of_moving, [&](Range own) {
    for_pieces(ranges, own, [&](Range range) {
      kernels::blend(part(Buffer::targets, range), 1 - share, part(Buffer::weights, range), share);
    });
  });
  changed(Buffer::targets);
}

std::unique_ptr<Program> FusedExecutor::compile(const Record& record, const Encoder& encoder) {
  return std::make_unique<FusedProgram>(*this, record, encoder, runner_);
}

void FusedExecutor::lend(std::span<const float> weights) {
  weights_ = weights;
  changed(Buffer::weights);
}

void FusedExecutor::refresh(std::span<Loaded* const> networks) {
  if (std::ranges::none_of(networks, [](const Loaded* loaded) { return loaded->network.is_stale; })) return;
  size_t work = 0;
  for (Loaded* loaded : networks) {
    if (!loaded->network.is_stale) continue;
    const NetworkSpec& spec = model_.networks()[loaded->index];
    const float* parameters = weights(loaded->at, spec.offset + spec.size);
    loaded->network.for_each_packed(parameters, [&](fused::Packed& packed, const float* own) {
      const size_t parts = std::min(packed.parts(), pool_->threads_for(packed.load_work()));
      for (size_t i = 0; i < parts; ++i)
        loads_.add(loaded->index, packed.load_work() / parts, {&packed, own, {i, parts}});
      work += packed.load_work();
    });
  }
  loads_.run(*pool_, pool_->threads_for(work),
             [](const Load& load, size_t /*thread*/) { load.packed->load(load.weights, load.part); });
  for (Loaded* loaded : networks) loaded->network.is_stale = false;
}

const float* FusedExecutor::weights(At at, size_t end) const {
  const std::span<const float> held = at == At::target ? buffers_[index(Buffer::targets)] : weights_;
  if (held.size() < end)
    fail("a graph needs {} of the model's weights, and only {} are here", end, held.size());
  return held.data();
}

void FusedExecutor::changed(Buffer buffer) {
  if (buffer != Buffer::weights && buffer != Buffer::targets) return;
  if (buffer == Buffer::weights) ++version_;
  for (Loaded& loaded : buffer == Buffer::weights ? networks_ : targets_) loaded.network.is_stale = true;
}

}  // namespace troupe::graph
