// The kernels on their own. graph_test.cpp and layers_test.cpp check them against autograd.

#include <numeric>

#include "core/data/moments.hpp"
#include "core/kernels/elementwise.hpp"
#include "core/kernels/linear.hpp"
#include "core/kernels/lines.hpp"
#include "core/kernels/sparse.hpp"
#include "core/kernels/vector_math.hpp"
#include "core/model/model_spec.hpp"
#include "tests/support/numbers.hpp"

namespace troupe::test {
namespace {

#ifdef __aarch64__
TEST_CASE("on Arm the kernels run on NEON") {
  CHECK(kernels::instruction_sets().front().starts_with("NEON"));
}
#endif

TEST_CASE("tanh is within 5e-7 everywhere") {
  on_every_instruction_set([] {
    Floats inputs{-1e30F, 1e30F, 1e-20F};
    for (int i = -12'000; i <= 12'000; ++i) inputs.push_back(static_cast<float>(i) / 1000);
    inputs.resize(kernels::padded(inputs.size()));
    Floats outputs(inputs.size());
    kernels::finish(kernels::Finish::tanh, inputs.data(), nullptr, inputs.size(), outputs.data());
    double worst = 0;
    for (size_t i = 0; i < inputs.size(); ++i)
      worst = std::max(worst, std::abs(outputs[i] - std::tanh(double{inputs[i]})));
    CHECK(worst < 5e-7);
  });
}

TEST_CASE("an activation passes a NaN on") {
  on_every_instruction_set([] {
    for (const kernels::Finish kind : {kernels::Finish::relu, kernels::Finish::tanh}) {
      Floats values(kernels::max_lanes, -20);
      values[3] = NAN;
      kernels::finish(kind, values.data(), nullptr, values.size(), values.data());
      CHECK(std::isnan(values[3]));
      CHECK(values[4] == doctest::Approx(kind == kernels::Finish::relu ? 0 : -1));
    }
  });
}

TEST_CASE("a transpose puts every element in its place, at any size") {
  on_every_instruction_set([] {
    for (const auto& [rows, columns] : {std::pair<size_t, size_t>{1, 1}, {16, 32}, {35, 18}, {3, 50}}) {
      Floats from(rows * (columns + 1));
      std::iota(from.begin(), from.end(), 1);
      Floats to(columns * (rows + 2));
      Floats expected = to;
      for (size_t i = 0; i < rows * columns; ++i)
        expected[i % columns * (rows + 2) + i / columns] = from[i / columns * (columns + 1) + i % columns];
      kernels::transpose(from.data(), columns + 1, rows, columns, to.data(), rows + 2);
      CHECK(to == expected);
    }
  });
}

kernels::Matrix random_matrix(Rng& rng, size_t rows, size_t columns, double density = 1) {
  kernels::Matrix matrix(rows, columns);
  matrix.fill(NAN);
  for (size_t i = 0; i < rows * columns; ++i)
    matrix[i / columns][i % columns] = rng.uniform() < density ? rng.normal() : 0;
  return matrix;
}

/// Starting from `start`. One row is too few for any zeros to be left out.
Floats product_of(kernels::Product p, const kernels::Matrix& start, bool row_by_row) {
  Floats c(start[0], start[start.rows()]);
  p.c = c.data();
  const size_t rows = row_by_row ? std::exchange(p.m, 1) : 1;
  for (size_t row = 0; row < rows; ++row) {
    kernels::multiply(p);
    if (p.a_rows) ++p.a_rows;
    if (p.c_rows) ++p.c_rows;
    if (p.gate) p.gate += p.c_row;
    p.a += p.a_row;
    p.c += p.c_rows ? 0 : p.c_row;
  }
  return c;
}

TEST_CASE("leaving the zeros out of a product changes no bit") {
  on_every_instruction_set([] {
    using kernels::Finish;
    Rng rng(1);
    for (const auto& [m, k, n] : {std::array<size_t, 3>{33, 32, 64}, {70, 131, 208}, {515, 64, 128}}) {
      for (const double density : {0.0, 0.3, 0.6}) {
        const auto a = random_matrix(rng, m, k, density), b = random_matrix(rng, k, n);
        const auto start = random_matrix(rng, m, n), gate = random_matrix(rng, m, n);
        kernels::Product p{.m = m, .n = n, .k = k, .a = a[0], .a_row = a.stride(), .a_step = 1, .b = b[0]};
        kernels::Matrix unused(m, n);
        p.c = unused[0];
        if (density < 0.5) CHECK(kernels::multiply_sparse(p) >= n / 64 * 64);
        for (const Finish finish : {Finish::none, Finish::relu, Finish::tanh, Finish::relu_gradient}) {
          p.finish = finish;
          p.add = finish == Finish::none;
          p.bias = finish == Finish::relu ? start[1] : nullptr;
          p.gate = finish == Finish::relu_gradient ? gate[0] : nullptr;
          CHECK(product_of(p, start, false) == product_of(p, start, true));
        }
      }
    }
  });
}

TEST_CASE("zeros are left out of a convolution's windows and of its gradient, and a NaN is not") {
  on_every_instruction_set([] {
    Rng rng(2);
    constexpr size_t m = 37, k = 128, n = 192;
    auto a = random_matrix(rng, 1, 4096, 0.3);
    const auto b = random_matrix(rng, k, n), start = random_matrix(rng, m, n);
    std::vector<uint32_t> rows(m), terms(k);
    for (uint32_t i = 0; i < m; ++i) rows[i] = 32 * i;
    // With runs of 64 it can, and with runs of 32 it must not.
    for (const uint32_t run : {64, 32}) {
      for (uint32_t j = 0; j < k; ++j) terms[j] = j / run * 512 + j % run;
      kernels::Matrix c(m, n);
      const kernels::Product gathered{.m = m,
                                      .n = n,
                                      .k = k,
                                      .a = a[0],
                                      .a_rows = rows.data(),
                                      .a_terms = terms.data(),
                                      .b = b[0],
                                      .c = c[0]};
      CHECK(kernels::multiply_sparse(gathered) == (run == 64 ? n : 0));
      CHECK(product_of(gathered, start, false) == product_of(gathered, start, true));
    }
    kernels::Product p{
        .m = m, .n = n, .k = 80, .a = a[0], .a_row = 80, .a_step = 1, .b = b[0], .c_rows = rows.data()};
    CHECK(distance(product_of(p, start, false), product_of(p, start, true)) < 1e-5);

    p.c_rows = nullptr;
    a[0][5 * 80 + 70] = NAN;
    const Floats result = product_of(p, start, false);
    for (size_t row = 0; row < m; ++row) CHECK(std::isnan(result[row * n + 100]) == (row == 5));
  });
}

TEST_CASE("normal draws in bulk are those made one at a time") {
  on_every_instruction_set([] {
    Rng bulk(5), single(5);
    Floats drawn(10'000), expected(drawn.size());
    std::vector<uint64_t> bits(drawn.size());
    for (uint64_t& word : bits) word = bulk.next();
    kernels::to_normal(bits.data(), bits.size(), drawn.data());
    for (float& x : expected) x = single.normal();
    CHECK(distance(drawn, expected) < 1e-5);
  });
}

TEST_CASE("Adam follows the paper, to the last element of any length") {
  on_every_instruction_set([] {
    for (const size_t size : {1, 16, 37}) {
      Floats weights(size, 1), first(size), second(size);
      kernels::adam(weights, Floats(size, 4).data(), first.data(), second.data(), 0.5, {0.1, 1e-8, 1});
      CHECK_NEAR(weights, Floats(size, 0.9F));
      kernels::adam(weights, Floats(size, -1).data(), first.data(), second.data(), 1, {0.1, 1e-8, 2});
      // m = 0.08 / 0.19 and v = 0.004996 / 0.001999.
      CHECK_NEAR(weights, Floats(size, 0.8733663F));
    }
  });
}

TEST_CASE("a value that is not finite is found wherever it lies") {
  on_every_instruction_set([] {
    CHECK(kernels::all_finite(Floats(37, 3e38F)));
    for (const size_t size : {1, 3, 16, 32, 37}) {
      for (size_t at = 0; at < size; ++at) {
        Floats numbers(size + 1, -2);
        numbers[at] = at % 2 == 0 ? NAN : -INFINITY;
        CHECK(!kernels::all_finite(std::span(numbers).first(size)));
        CHECK(kernels::all_finite(std::span(numbers).first(at)));
        CHECK(kernels::all_finite(std::span(numbers).subspan(at + 1)));
      }
    }
  });
}

TEST_CASE("standardising holds each number within the limit, keeps a NaN and writes no further") {
  on_every_instruction_set([] {
    for (const size_t size : {16, 17, 37}) {
      Floats values(size), expected(size + 1, 7), found = expected;
      for (size_t i = 0; i < size; ++i) {
        values[i] = static_cast<float>(i);
        expected[i] = std::clamp((values[i] - 12) / 2, -5.0F, 5.0F);
      }
      const Floats shift(size, 12), scale(size, 0.5);
      kernels::standardise(values.data(), {shift.data(), scale.data(), 5, size}, found.data());
      CHECK(found == expected);
      values.back() = NAN;
      kernels::standardise(values.data(), {shift.data(), scale.data(), 5, size}, found.data());
      CHECK(std::isnan(found[size - 1]));
    }
  });
}

TEST_CASE("initial weights are orthogonal, and follow the seed") {
  ModelSpec model;
  model.add_mlp("net", {20, 7}, Activation::relu, 3);
  const Floats weights = model.initial_parameters(Rng(1));
  for (size_t i = 0; i < 7; ++i) {
    for (size_t j = 0; j < 7; ++j) {
      const float dot = std::inner_product(&weights[i * 20], &weights[i * 20 + 20], &weights[j * 20], 0.0F);
      CHECK(dot == doctest::Approx(i == j ? 9 : 0).epsilon(1e-4));
    }
  }
  CHECK(weights != model.initial_parameters(Rng(2)));
}

TEST_CASE("normal draws have mean 0, variance 1 and the right tails") {
  Rng rng(1);
  Moments moments(1);
  int far = 0;
  for (int i = 0; i < 200'000; ++i) {
    const float x = rng.normal();
    moments.add(&x);
    far += std::abs(x) > 2 ? 1 : 0;
  }
  CHECK(std::abs(moments.mean(0)) < 0.01);
  CHECK(moments.variance(0) == doctest::Approx(1).epsilon(0.01));
  CHECK(far / 200'000.0 == doctest::Approx(0.0455).epsilon(0.002));
}

TEST_CASE("a softmax is even over a line of the lowest float, and 0 over one of minus infinity") {
  for (const float masked : {std::numeric_limits<float>::lowest(), -INFINITY}) {
    kernels::Matrix line, shares;
    line.resize(1, 4);
    shares.resize(1, 4);
    std::fill_n(line[0], 4, masked);
    kernels::softmax(line[0], 1, 4, shares[0]);
    CHECK(shares[0][3] == (std::isinf(masked) ? 0 : 0.25F));
  }
}

}  // namespace
}  // namespace troupe::test
