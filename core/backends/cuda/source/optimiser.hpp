// Clipping, Adam and target networks. Each block has one piece of the flat buffers.

#pragma once

/// One of the pieces in a kernel's first span, as the host lists them.
struct Piece {
  DEVICE Piece(const Span& all, u64 i)
      : begin(element<u32>(all, 4 * i)),
        end(element<u32>(all, 4 * i + 1)),
        group(element<u32>(all, 4 * i + 2)),
        is_decayed(element<u32>(all, 4 * i + 3) == 1),
        is_assigned(element<u32>(all, 4 * i + 3) == 2),
        is_sparse(element<u32>(all, 4 * i + 3) == 3) {}

  u32 begin, end, group;
  bool is_decayed, is_assigned, is_sparse;
};

/// A group's numbers for one update.
enum Factor : u8 { beta1, beta2, step_size, spread_correction, epsilon, max_norm, decay, factor_count };

/// The first thread calls `take` with the sum of `term(i)` from `begin` to `end`, added in a fixed tree.
template <class Term, class Take>
DEVICE void sum_in_block(const Block& block, u32 begin, u32 end, const Term& term, const Take& take) {
  constexpr u32 lanes = 16;
  SHARED float parts[threads];
  block.phase([&](u32 thread) {
    float sum = 0;
    for (u32 i = begin + thread; i < end; i += threads) sum += term(i);
    parts[thread] = sum;
  });
  block.phase([&](u32 thread) {
    for (u32 i = thread + lanes; thread < lanes && i < threads; i += lanes) parts[thread] += parts[i];
  });
  block.phase([&](u32 thread) {
    if (thread > 0) return;
    float sum = 0;
    for (u32 i = 0; i < lanes; ++i) sum += parts[i];
    take(sum);
  });
}

DEVICE void sum_squares(const Given<3, 1>& given, const Block& block) {
  const Span &gradient = given.spans[1], &squares = given.spans[2];
  const Piece piece(given.spans[0], block.index());
  sum_in_block(
      block, piece.begin, piece.is_assigned ? piece.begin : piece.end,
      [&](u32 i) { return load<float>(gradient, i) * load<float>(gradient, i); },
      [&](float sum) { store<float>(squares, block.index(), sum); });
}

/// In one block. `norms` gets each group's sum of squares, and then whether every result is finite.
DEVICE void judge_update(const Given<4, 3>& given, const Block& block) {
  const Span &squares = given.spans[1], &results = given.spans[2], &norms = given.spans[3];
  const u32 pieces = given.numbers[0], groups = given.numbers[1], last_result = given.numbers[2];
  for (u32 group = 0; group < groups; ++group) {
    sum_in_block(
        block, 0, pieces,
        [&](u32 i) { return Piece(given.spans[0], i).group == group ? load<float>(squares, i) : 0; },
        [&](float sum) { store<float>(norms, group, sum); });
  }
  sum_in_block(
      block, 0, last_result, [&](u32 i) { return is_finite(load<float>(results, i)) ? 0.0F : 1.0F; },
      [&](float faults) {
        float total = 0;
        for (u32 group = 0; group < groups; ++group) total += load<float>(norms, group);
        store<float>(results, last_result, sqrtf(total));
        store<float>(norms, groups, faults == 0 && is_finite(total) ? 1 : 0);
      });
}

/// One group's step, on the spans that the three kernels below are given.
struct Stepper {
  const Span &factors, &norms, &gradient, &weights, &first_moment, &second_moment;
  u32 groups, group;

  DEVICE Stepper(const Span* spans, u32 groups, u32 group)
      : factors(spans[1]),
        norms(spans[2]),
        gradient(spans[3]),
        weights(spans[4]),
        first_moment(spans[5]),
        second_moment(spans[6]),
        groups(groups),
        group(group) {}

  DEVICE bool is_sound() const { return load<float>(norms, groups) != 0; }
  DEVICE float factor(Factor which) const { return load<float>(factors, u64{group} * factor_count + which); }
  DEVICE float scale() const {
    return held(factor(max_norm) / (sqrtf(load<float>(norms, group)) + 1e-6F), 0, 1);
  }

  /// The weight is first multiplied by `kept`.
  DEVICE void step(u32 i, float scale, float kept) const {
    // As on the CPU, where they would become denormal.
    const auto unless_negligible = [](float x) { return fabsf(x) < 1e-30F ? 0 : x; };
    const float g = load<float>(gradient, i) * scale;
    const float m = unless_negligible(load<float>(first_moment, i) * factor(beta1) + g * (1 - factor(beta1)));
    const float v =
        unless_negligible(load<float>(second_moment, i) * factor(beta2) + g * g * (1 - factor(beta2)));
    store<float>(first_moment, i, m);
    store<float>(second_moment, i, v);
    const float change = factor(step_size) * (m / (sqrtf(v) * factor(spread_correction) + factor(epsilon)));
    store<float>(weights, i, load<float>(weights, i) * kept - change);
  }
};

DEVICE void step_weights(const Given<7, 1>& given, const Block& block) {
  const Piece piece(given.spans[0], block.index());
  const Stepper own(given.spans, given.numbers[0], piece.group);
  block.phase([&](u32 thread) {
    if (!own.is_sound() || piece.is_sparse) return;
    const float scale = own.scale();
    for (u32 i = piece.begin + thread; i < piece.end; i += threads) {
      if (piece.is_assigned) {
        store<float>(own.weights, i, load<float>(own.weights, i) - load<float>(own.gradient, i));
      } else {
        own.step(i, scale, piece.is_decayed ? 1 - own.factor(decay) : 1);
      }
    }
  });
}

// These two are for one table. Their numbers are the groups, its group, its start, its rows and their width.

/// Each thread has a row.
DEVICE void step_rows(const Given<7, 5>& given, const Block& block) {
  const Stepper own(given.spans, given.numbers[0], given.numbers[1]);
  block.phase([&](u32 thread) {
    const u32 row = block.index() * threads + thread, width = given.numbers[4];
    if (!own.is_sound() || row >= given.numbers[3]) return;
    const u32 begin = given.numbers[2] + row * width;
    bool moves = false;
    for (u32 i = begin; i < begin + width; ++i) moves = moves || load<float>(own.gradient, i) != 0;
    for (u32 i = begin; moves && i < begin + width; ++i) own.step(i, own.scale(), 1);
  });
}

/// Each block has a row.
DEVICE void project_rows(const Given<7, 5>& given, const Block& block) {
  const Stepper own(given.spans, given.numbers[0], given.numbers[1]);
  const u32 begin = given.numbers[2] + block.index() * given.numbers[4], end = begin + given.numbers[4];
  SHARED float length;
  sum_in_block(
      block, begin, end, [&](u32 i) { return load<float>(own.weights, i) * load<float>(own.weights, i); },
      [&](float sum) { length = own.is_sound() ? held(sqrtf(sum), 1e-12F, 1e30F) : 1; });
  block.phase([&](u32 thread) {
    for (u32 i = begin + thread; i < end; i += threads)
      store<float>(own.weights, i, load<float>(own.weights, i) / length);
  });
}

DEVICE void move_targets(const Given<4, 1>& given, const Block& block) {
  const Span &weights = given.spans[2], &targets = given.spans[3];
  const Piece piece(given.spans[0], block.index());
  block.phase([&](u32 thread) {
    const float share = load<float>(given.spans[1], 0);
    for (u32 i = piece.begin + thread; i < piece.end; i += threads)
      store<float>(targets, i, (1 - share) * load<float>(targets, i) + share * load<float>(weights, i));
  });
}
