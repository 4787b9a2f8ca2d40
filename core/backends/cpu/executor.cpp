#include "core/backends/cpu/executor.hpp"

#include <cmath>

#include "core/backends/cpu/program.hpp"

namespace troupe::graph {
namespace {

/// A network with more weights than this stays in no core's cache, so both sides optimise half of it.
constexpr size_t largest_piece = 1 << 18;

}  // namespace

FusedExecutor::FusedExecutor(const ExecutorSpec& spec)
    : model_(spec.model), tandem_(spec.tandem ? spec.tandem : std::make_shared<Tandem>(1)) {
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

  // Any other tensors go with the network before them.
  const std::span<const NetworkSpec> networks = model_.networks();
  for (size_t i = 0; i < std::max<size_t>(networks.size(), 1); ++i) {
    const size_t begin = i == 0 ? 0 : networks[i].offset;
    const size_t end = i + 1 < networks.size() ? networks[i + 1].offset : model_.size();
    const size_t middle = end - begin > largest_piece ? (begin + end) / 2 : end;
    pieces_[home_side(i)].push_back({begin, middle});
    pieces_[1 - home_side(i)].push_back({middle, end});
  }
}

void FusedExecutor::read(Buffer buffer, std::span<float> into) const {
  // In one piece, a large copy would bypass the cache, where the pages that it goes to have just been
  // cleared.
  constexpr size_t piece = 1 << 16;
  for (size_t at = 0; at < into.size(); at += piece)
    std::copy_n(&buffers_[index(buffer)][at], std::min(piece, into.size() - at), &into[at]);
}

void FusedExecutor::read_outcome(std::span<float> into) const {
  read(Buffer::gradient, into.first(size(Buffer::gradient)));
  read(Buffer::results, into.last(size(Buffer::results)));
}

void FusedExecutor::write(Buffer buffer, std::span<const float> values) {
  std::ranges::copy(values, buffers_[index(buffer)].begin());
  changed(buffer);
}

template <class Visit>
void FusedExecutor::for_pieces(std::span<const Range> ranges, size_t side, const Visit& visit) const {
  for (const Range& range : ranges) {
    for (const Range& piece : pieces_[side]) {
      const Range both{std::max(range.begin, piece.begin), std::min(range.end, piece.end)};
      if (both.begin < both.end) visit(both);
    }
  }
}

void FusedExecutor::step_groups(std::span<const GroupStep> groups) {
  squares_.resize(groups.size());
  tandem_->run([&](size_t side) {
    for (size_t g = 0; g < groups.size(); ++g) {
      float squares = 0;
      for_pieces(groups[g].ranges, side, [&](Range range) {
        squares += kernels::dot(part(Buffer::gradient, range), part(Buffer::gradient, range));
      });
      squares_[g][side] = squares;
    }
  });
  float total = 0;
  for (const auto& [first, second] : squares_) total += first + second;
  buffer(Buffer::results).back() = std::sqrt(total);
  if (!kernels::all_finite(buffer(Buffer::results))) return;

  tandem_->run([&](size_t side) {
    for (size_t g = 0; g < groups.size(); ++g) {
      const float scale =
          std::min(groups[g].max_norm / (std::sqrt(squares_[g][0] + squares_[g][1]) + 1e-6F), 1.0F);
      for_pieces(groups[g].decayed, side, [&](Range range) {
        kernels::blend(part(Buffer::weights, range), 1 - groups[g].decay, part(Buffer::weights, range), 0);
      });
      for_pieces(groups[g].assigned, side, [&](Range range) {
        kernels::blend(part(Buffer::weights, range), 1, part(Buffer::gradient, range), -1);
      });
      for_pieces(groups[g].ranges, side, [&](Range range) {
        kernels::adam(part(Buffer::weights, range), part(Buffer::gradient, range).data(),
                      part(Buffer::first_moment, range).data(), part(Buffer::second_moment, range).data(),
                      scale, groups[g].adam);
      });
    }
  });
  changed(Buffer::weights);
}

void FusedExecutor::move_targets(std::span<const Range> ranges, float share) {
  tandem_->run([&](size_t side) {
    for_pieces(ranges, side, [&](Range range) {
      kernels::blend(part(Buffer::targets, range), 1 - share, part(Buffer::weights, range), share);
    });
  });
  changed(Buffer::targets);
}

std::unique_ptr<Program> FusedExecutor::compile(const Record& record, const Encoder& encoder) {
  return std::make_unique<FusedProgram>(*this, record, encoder, workspaces_);
}

void FusedExecutor::lend(std::span<const float> weights) {
  weights_ = weights;
  changed(Buffer::weights);
}

void FusedExecutor::refresh(std::span<Loaded* const> networks) {
  if (std::ranges::none_of(networks, [](const Loaded* loaded) { return loaded->network.is_stale; })) return;
  tandem_->run([&](size_t side) {
    for (Loaded* loaded : networks) {
      if (home_side(loaded->index) != side || !loaded->network.is_stale) continue;
      const NetworkSpec& spec = model_.networks()[loaded->index];
      loaded->network.load(weights(loaded->at, spec.offset + spec.size));
    }
  });
}

const float* FusedExecutor::weights(At at, size_t end) const {
  const std::span<const float> held = at == At::target ? buffers_[index(Buffer::targets)] : weights_;
  if (held.size() < end)
    fail("a graph needs {} of the model's weights, and only {} are here", end, held.size());
  return held.data();
}

void FusedExecutor::changed(Buffer buffer) {
  if (buffer != Buffer::weights && buffer != Buffer::targets) return;
  for (Loaded& loaded : buffer == Buffer::weights ? networks_ : targets_) loaded.network.is_stale = true;
}

}  // namespace troupe::graph
