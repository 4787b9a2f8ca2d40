// Each kind of layer, on random shapes.

#include "core/graph/shapes.hpp"
#include "tests/support/graph_bench.hpp"

namespace troupe::test {
namespace {

size_t between(Rng& rng, size_t low, size_t high) {
  return low + rng.below(high - low + 1);
}

/// ReLU is for small networks: among many units, rounding puts one on either side of the kink.
Activation any_activation(Rng& rng, bool small) {
  return static_cast<Activation>(small ? rng.below(3) : 2 * rng.below(2));
}

void add_observations(GraphBench& bench, const Space& space) {
  bench.agent.observation = space;
  if (space.kind() != Space::Kind::image) return bench.add_column(column::observation, space.size());
  // Blank windows take another way, so images range from black to full.
  const auto pixels = bench.batch.add<uint8_t>(column::observation, {bench.rows, space.size()});
  for (size_t i = 0; i < pixels.size(); ++i) {
    const double lit = std::array{1.0, 0.02, 0.0, 0.2}[i / space.size() % 4];
    pixels[i] = bench.rng.uniform() < lit ? static_cast<uint8_t>(bench.rng.next()) : 0;
  }
}

Space vector_of(size_t size) {
  return Space::box(Floats(size, -INFINITY), Floats(size, INFINITY));
}

/// Two heads share the trunk, so its gradient is a sum.
void check_with_heads(GraphBench& bench, const NetworkSpec& trunk) {
  INFO(fmt::format("{} rows of {}", bench.rows, trunk.describe()));
  bench.model.add(trunk);
  const size_t outputs = between(bench.rng, 1, 20);
  bench.model.add_mlp("wide", {trunk.outputs(), outputs}, Activation::tanh, 1);
  bench.model.add_mlp("narrow", {trunk.outputs(), 1}, Activation::tanh, 1);
  bench.draw_weights(0.03F);
  bench.add_column("target", outputs);
  bench.check_gradient([&](Graph& g) {
    const Value features = g.features(g.observation());
    return square(g.network("wide", {features}) - g.column("target", outputs)) +
           g.network("narrow", {features});
  });
}

TEST_CASE("linear layers and layer norms") {
  for (uint64_t seed = 0; seed < shapes_tried(24); ++seed) {
    GraphBench bench{Rng(seed)};
    Rng& rng = bench.rng;
    const bool small = seed >= 4;
    bench.rows = between(rng, 1, small ? 40 : 600);
    add_observations(bench, vector_of(between(rng, 1, small ? 40 : 700)));
    NetworkSpec trunk(TrunkSpec::name, bench.agent.observation.size());
    for (size_t layers = between(rng, 1, 3); layers-- > 0;) {
      const size_t width = between(rng, 1, small ? 50 : 300);
      trunk.linear(width);
      if (width > 3 && rng.below(2) == 0) trunk.layer_norm();
      trunk.activate(any_activation(rng, small));
    }
    check_with_heads(bench, trunk);
  }
}

TEST_CASE("convolutions") {
  for (uint64_t seed = 0; seed < shapes_tried(24); ++seed) {
    GraphBench bench{Rng(seed)};
    Rng& rng = bench.rng;
    const bool small = seed >= 4;
    bench.rows = seed == 0 ? 290 : between(rng, 1, small ? 9 : 40);
    Shape image{between(rng, 1, 5), between(rng, 1, small ? 12 : 24), between(rng, 1, small ? 12 : 24)};
    add_observations(bench, Space::image(image[0], image[1], image[2]));
    NetworkSpec trunk = NetworkSpec::on_image(TrunkSpec::name, image);
    for (size_t layers = between(rng, 1, 3); layers-- > 0;) {
      const Shape own = trunk.output_shape();
      const size_t channels = between(rng, 1, small ? 20 : 70);
      const size_t kernel = between(rng, 1, std::min<size_t>({own[0], own[1], 5}));
      trunk.convolution(channels, kernel, between(rng, 1, 3)).activate(any_activation(rng, small));
    }
    if (rng.below(2) == 0) trunk.linear(between(rng, 1, 30));
    check_with_heads(bench, trunk);
  }
}

Window any_window(Rng& rng, const Shape& image) {
  Window window{{between(rng, 1, 4), between(rng, 1, 4)}, {between(rng, 1, 3), between(rng, 1, 3)}};
  if (rng.below(2) == 0) window = {3, 1};
  const auto padding = [&] {
    return graph::Extent(rng.below(window.kernel.height), rng.below(window.kernel.width));
  };
  window.before = padding();
  window.after = padding();
  return window.kernel.height > image[0] || window.kernel.width > image[1] ? Window{3, 1, 1} : window;
}

TEST_CASE("padded convolutions, pooling and skips") {
  for (uint64_t seed = 0; seed < shapes_tried(24); ++seed) {
    GraphBench bench{Rng(seed)};
    Rng& rng = bench.rng;
    bench.rows = seed == 0 ? 270 : between(rng, 1, 12);
    const Shape image{between(rng, 1, 5), between(rng, 1, 20), between(rng, 1, 20)};
    // Equal pixels would tie for the highest.
    add_observations(bench, seed % 3 == 0 ? Space::image(image[0], image[1], image[2])
                                          : vector_of(image[0] * image[1] * image[2]));
    NetworkSpec trunk = NetworkSpec::on_image(TrunkSpec::name, image);
    trunk.convolution(between(rng, 1, 40), any_window(rng, trunk.output_shape()));
    const Window pooled = any_window(rng, trunk.output_shape());
    trunk.add("", [&](const Scope&, const Value& x) {
      return seed % 3 == 1 ? max_pool(x, pooled) : average_pool(x, pooled);
    });
    trunk.add("block", [](const Scope& s, const Value& x) {
      return x + convolution(s, tanh(x), x.shape().back(), {3, 1, 1});
    });
    trunk.convolution(between(rng, 1, 20), any_window(rng, trunk.output_shape()));
    check_with_heads(bench, trunk);
  }
}

TEST_CASE("convolutions of 3 x 3 with many channels, which go by tiles") {
  for (uint64_t seed = 0; seed < shapes_tried(12); ++seed) {
    GraphBench bench{Rng(seed)};
    Rng& rng = bench.rng;
    const Activation activation = seed % 2 == 0 ? Activation::tanh : Activation::relu;
    bench.rows = seed == 0 ? 270 : between(rng, 1, activation == Activation::relu ? 2 : 9);
    const Shape image{between(rng, 1, 4), between(rng, 10, 17), between(rng, 10, 17)};
    add_observations(bench, vector_of(image[0] * image[1] * image[2]));
    NetworkSpec trunk = NetworkSpec::on_image(TrunkSpec::name, image);
    trunk.convolution(between(rng, 24, 40), 1, 1).activate(activation);
    for (int layer = 0; layer < 2; ++layer) {
      Window window{3, 1};
      window.before = {rng.below(3), rng.below(3)};
      window.after = {rng.below(3), rng.below(3)};
      trunk.convolution(between(rng, 24, 40), window).activate(activation);
    }
    check_with_heads(bench, trunk);
  }
}

/// Checks a layer on a linear layer's outputs, in a random shape of this many axes.
void check_layer(size_t axes, const std::function<NetworkSpec::Layer(Rng&, const Shape&)>& make) {
  for (uint64_t seed = 0; seed < shapes_tried(10); ++seed) {
    GraphBench bench{Rng(seed)};
    Rng& rng = bench.rng;
    bench.rows = seed == 0 ? 300 : between(rng, 4, 30);
    Shape shape(axes);
    for (size_t& side : shape) side = between(rng, 1, axes > 2 ? 5 : 20);
    shape.back() = 4 * between(rng, 1, 12);
    add_observations(bench, vector_of(9));
    NetworkSpec trunk(TrunkSpec::name, 9);
    trunk.linear(graph::size_of(shape), 3).add("", [&](const Scope&, const Value& x) {
      return reshape(x, shape);
    });
    check_with_heads(bench, trunk.add("layer", make(rng, shape)));
  }
}

void check_layer(size_t axes, const NetworkSpec::Layer& layer) {
  check_layer(axes, [&](Rng&, const Shape&) { return layer; });
}

TEST_CASE("activations") {
  check_layer(
      2, [](const Scope&, const Value& x) { return elu(x) + gelu(2 * x) * silu(x - 1) + sigmoid(sin(x)); });
}

TEST_CASE("RMS, group and batch normalisation") {
  for (const size_t axes : {1, 3}) {
    check_layer(axes,
                [](const Scope& s, const Value& x) { return layer_norm(s / "a", x) + rms_norm(s / "b", x); });
    check_layer(axes, [](const Scope& s, const Value& x) { return group_norm(s, x, x.width() > 8 ? 2 : 1); });
    check_layer(axes, [](const Scope& s, const Value& x) { return batch_norm(s, tanh(x)); });
  }
}

TEST_CASE("dropout") {
  check_layer(2,
              [](const Scope& s, const Value& x) { return dropout(s, x, 0.3) + dropout(s, square(x), 0.5); });
}

TEST_CASE("attention, with entities left out") {
  check_layer(2, [](const Scope& s, const Value& x) { return attention(s, x, 2); });
  check_layer(2, [](const Scope& s, const Value& x) {
    // Some rows have none at all.
    const Value first = slice(s.argument(0), 0);
    std::vector<float> bars(x.shape()[0]);
    for (size_t i = 0; i < bars.size(); ++i) bars[i] = std::sin(static_cast<float>(i));
    return attention(s, x, 4, first > s.constant(bars));
  });
}

TEST_CASE("embeddings") {
  check_layer(2, [](const Scope& s, const Value& x) {
    const Value indices = clamp(floor(2 * s.argument(0) + 3), 0, 6);
    return x * sum(embedding(s, indices, 7, x.shape().back()), 0);
  });
}

TEST_CASE("moving numbers, and work along each axis") {
  check_layer(3, [](Rng& rng, const Shape& shape) {
    Shape order{0, 1, 2};
    for (size_t i = 1; i < 3; ++i) std::swap(order[i], order[rng.below(i + 1)]);
    const int axis = static_cast<int>(rng.below(3)), other = static_cast<int>(rng.below(3));
    const size_t side = shape[order[axis]], first = rng.below(side);
    return [=](const Scope& s, const Value& given) {
      const Value x = transpose(given, order);
      const Value both =
          concatenate({slice(x, first, side - first, axis), pad(tanh(x), axis, 1, 2, 0.5F)}, axis);
      const Value mixed = both * average(both, other) + s.parameter("shift", {both.shape().back()}, {});
      return matmul(softmax(mixed), transpose(both - highest(x, axis), {0, 2, 1}));
    };
  });
}

TEST_CASE("LSTMs and GRUs, over sequences of unequal length") {
  for (uint64_t seed = 0; seed < shapes_tried(28); ++seed) {
    GraphBench bench{Rng(seed), 0};
    Rng& rng = bench.rng;
    const bool small = seed >= 4;
    for (size_t steps = between(rng, 1, 9), alive = between(rng, 1, small ? 9 : 90); steps-- > 0;
         alive = between(rng, (alive + 1) / 2, alive)) {
      bench.sequences_by_step.push_back(alive);
      bench.rows += alive;
    }
    add_observations(bench, vector_of(between(rng, 1, 20)));
    NetworkSpec trunk(TrunkSpec::name, bench.agent.observation.size());
    if (rng.below(2) == 0) trunk.linear(between(rng, 1, 40)).activate(any_activation(rng, small));
    const size_t units = small ? between(rng, 1, 35) : between(rng, 100, 130);
    seed % 2 == 0 ? trunk.lstm(units) : trunk.gru(units);
    bench.add_column(column::state, trunk.state_size());
    check_with_heads(bench, trunk);
  }
}

TEST_CASE("concatenations, with gradients that pass through one network into another") {
  for (uint64_t seed = 0; seed < shapes_tried(16); ++seed) {
    GraphBench bench{Rng(seed)};
    Rng& rng = bench.rng;
    const bool small = seed >= 3;
    bench.rows = between(rng, 1, small ? 40 : 500);
    const size_t inputs = between(rng, 1, 40);
    const size_t actions = between(rng, 1, 20);
    add_observations(bench, vector_of(inputs));
    bench.model.add_mlp("policy", {inputs, between(rng, 1, 30), actions}, Activation::tanh, 1);
    bench.model.add_mlp("mixer", {actions, inputs}, Activation::tanh, 1);
    NetworkSpec critic("critic", inputs);
    if (rng.below(2) == 0) critic.linear(between(rng, 1, 40)).activate(any_activation(rng, small));
    critic.concatenate(actions)
        .linear(between(rng, 1, small ? 40 : 200))
        .activate(any_activation(rng, small));
    bench.model.add(critic.linear(1, 1));
    bench.draw_weights(0.03F);
    bench.add_column("z", 1);
    INFO(fmt::format("{} rows of {}", bench.rows, critic.describe()));

    const auto value = [](Graph& g, At at) {
      const Value action = tanh(g.network("policy", {g.observation()}));
      const Value mixed = g.observation() + g.network("mixer", {action});
      return where(g.column("z") > 0, g.network("critic", {mixed, action}, at), 0) +
             g.network("critic", {g.observation(), action}, at);
    };
    bench.check_gradient([&](Graph& g) { return value(g, At::current); });

    // Frozen weights pass the same gradient on, and get none.
    const auto gradient = [&](At at) {
      return bench.differentiate([&](Graph& g) { g.minimise(value(g, at)); }, Backend::fused).gradient;
    };
    Floats expected = gradient(At::current);
    std::fill(expected.begin() + static_cast<ptrdiff_t>(bench.model.network("critic").offset), expected.end(),
              0);
    CHECK(worst_tensor(bench.model, gradient(At::frozen), expected).distance < 1e-5);
  }
}

TEST_CASE("a loss that looks across the batch keeps each tile's forward pass") {
  for (const size_t rows : {300, 513, 800}) {
    for (const bool images : {false, true}) {
      INFO(fmt::format("{} rows, images: {}", rows, images));
      GraphBench bench{Rng(rows), rows};
      add_observations(bench, images ? Space::image(2, 5, 5) : vector_of(5));
      NetworkSpec trunk =
          images ? NetworkSpec::on_image(TrunkSpec::name, {2, 5, 5}) : NetworkSpec(TrunkSpec::name, 5);
      if (images) trunk.convolution(4, 3, 1).activate(Activation::tanh);
      bench.model.add(trunk.linear(20).layer_norm().activate(Activation::tanh));
      bench.model.add_mlp("policy", {20, 9, 2}, Activation::tanh, 1);
      bench.model.add(
          NetworkSpec("critic", 20).concatenate(2).linear(7).activate(Activation::tanh).linear(1, 1));
      bench.draw_weights(0.03F);
      bench.add_column("z", 1);
      // A variance does not change with the mean that it is taken about, so finite differences still agree.
      bench.check_gradient([](Graph& g) {
        const Value features = g.features(g.observation());
        const Value x =
            g.column("z") + g.network("critic", {features, tanh(g.network("policy", {features}))});
        // As when one pass serves `prepare` and the loss.
        x.record().phase = graph::Record::Phase::preparing;
        const Value centre = batch_mean(stop_gradient(x), g.column("z") > -100);
        x.record().phase = graph::Record::Phase::loss;
        return square(x - centre);
      });
    }
  }
}

TEST_CASE("a row's outputs have the same bits in any batch") {
  on_every_instruction_set([] {
    for (const size_t outputs : {3, 19}) {
      GraphBench bench{Rng(1), 37};
      add_observations(bench, Space::image(2, 9, 8));
      bench.model.add(NetworkSpec::on_image(TrunkSpec::name, {2, 9, 8})
                          .convolution(5, 3, 1)
                          .convolution(33, 2, 2)
                          .linear(150)
                          .layer_norm()
                          .lstm(7));
      bench.model.add_mlp("net", {7, 33, outputs}, Activation::tanh, 1);
      bench.draw_weights(0.1F);
      bench.add_column(column::state, 14);
      const auto write = [](Graph& g) { return g.network("net", {g.features(g.observation())}); };
      const Floats together = bench.evaluate(write, Backend::fused);
      const Batch all = bench.batch;
      bench.rows = 1;
      for (uint32_t row = 0; row < all.rows(); ++row) {
        bench.batch = all.select({&row, 1});
        CHECK(std::ranges::equal(bench.evaluate(write, Backend::fused),
                                 std::span(together).subspan(row * outputs, outputs)));
      }
    }
  });
}

}  // namespace
}  // namespace troupe::test
