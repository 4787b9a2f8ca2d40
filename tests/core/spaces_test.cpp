// Nested spaces with images, from an environment to a data set and back.

#include <numeric>

#include "core/data/observation_layout.hpp"
#include "core/envs/spec_json.hpp"
#include "core/envs/trial.hpp"
#include "core/offline/data_set.hpp"
#include "core/replay/step_store.hpp"
#include "tests/support/cases.hpp"

namespace troupe::test {
namespace {

Space cube(const Shape& shape, float low, float high) {
  const size_t size = byte_count(DType::u8, shape);
  return Space::box(Floats(size, low), Floats(size, high)).shaped(shape);
}

Space random_space(Rng& rng, bool images, int depth = 0) {
  const auto size = [&](size_t low, size_t high) { return low + rng.below(high - low + 1); };
  const size_t kind = depth == 0 ? rng.below(2) : size(depth == 2 ? 2 : 0, images ? 9 : 5);
  if (kind < 2) {
    std::vector<Space::Part> named;
    std::vector<Space> parts;
    for (size_t i = size(1, 3); i > 0; --i)
      named.push_back({std::to_string(i), parts.emplace_back(random_space(rng, images, depth + 1))});
    return kind == 0 ? Space::dict(named) : Space::tuple(parts);
  }
  const size_t height = size(7, 11);
  const size_t width = size(7, 11);
  const size_t channels = size(1, 3);
  if (kind == 2) return cube({channels}, -2, 5);
  if (kind == 3) return cube({channels}, -2, 5).of_whole_numbers();
  if (kind == 4) return Space::discrete(height).starting_at({-1});
  if (kind == 5) return Space::multi_binary(channels);
  if (kind == 6) return Space::image(channels, height, width);
  if (kind == 7) return cube({height, width, channels}, -1, 1);
  return cube(kind == 8 ? Shape{height, width} : Shape{2, height, width, channels}, 0, 255)
      .of_whole_numbers();
}

Floats floats_of(const Array& array) {
  return {array.view<float>().begin(), array.view<float>().end()};
}

TEST_CASE("random nested spaces come unchanged through a fragment, replay, a data set and their JSON") {
  size_t with_images = 0;
  for (uint64_t seed = 0; seed < 40; ++seed) {
    Rng rng(seed);
    const Space observation = random_space(rng, true);
    const Space action = random_space(rng, false);
    INFO(observation.describe(), " to ", action.describe());
    Floats shown, told;
    const auto play = [&](const Moment& m) {
      if (m.time > 0) {
        action.add_starts(std::span(
            &*told.insert(told.end(), m.agent().action.begin(), m.agent().action.end()), action.size()));
        CHECK(action.objection(m.agent().action) == "");
      }
      random_action(observation, {}, m.rng, m.agent().observation);
      if (m.time == 5) return;
      const auto first =
          shown.insert(shown.end(), m.agent().observation.begin(), m.agent().observation.end());
      observation.add_starts(std::span(first, shown.end()));
    };
    Loop loop(make_spec({.play = play, .time_limit = 5, .agents = {{"agent", observation, action}}},
                        {"algorithm.name=a2c", "algorithm.fragment_steps=10", "model.hidden=[4]"}));
    const AgentSpec& agent = loop.spec->policies[0].agent;
    with_images += agent.observation.images().empty() ? 0 : 1;
    const Batch trajectory = loop.sample().trajectories[0];
    shown.resize(10 * observation.size());

    const Batch table = to_table(trajectory, agent);
    CHECK(floats_of(table[column::observation]) == shown);
    CHECK(floats_of(table[column::action]) == told);
    const Batch again = to_table(to_data_set({table}, agent).trajectory, agent);
    CHECK(floats_of(again[column::observation]) == shown);
    CHECK(floats_of(again[column::next_observation]) == floats_of(table[column::next_observation]));
    CHECK(distance(again.view<float>(column::action), told) < 1e-6);

    StepStore store(agent, 10);
    store.insert(trajectory);
    const std::vector<uint32_t> steps{0, 1, 2, 3, 4, 6, 7, 8, 9, 10};
    const Batch replayed = store.gather(std::vector<size_t>{0, 1, 2, 3, 4, 5, 6, 7, 8, 9}, 1, 1);
    for (const char* name : {column::observation, column::action})
      CHECK(std::ranges::equal(replayed[name].bytes(), trajectory[name].select(steps).bytes()));

    const AgentSpec reread = env_spec_from_json(env_spec_to_json(loop.spec->env)).agents.at(0);
    CHECK((reread.observation == observation && reread.action == action));
  }
  CHECK(with_images > 20);
}

TEST_CASE("an image's frames become its channels, wherever those lie") {
  const Space wide =
      Space::dict({{"speed", cube({1}, 0, 1)}, {"eye", cube({3, 3, 2}, 0, 100).of_whole_numbers()}});
  const ObservationLayout layout(wide.stacked(2).seeing({"eye"}));
  Floats flat(38);
  std::iota(flat.begin(), flat.end(), 0);
  std::vector<std::byte> stored(layout.bytes());
  layout.pack(std::as_bytes(std::span(flat)).data(), stored.data());
  CHECK(stored.size() == 2 * (4 + 20));
  const ImageLeaf& eye = layout.images().at(0);
  CHECK(eye.shape == Shape{4, 3, 3});
  Floats pixels(36);
  eye.read(stored.data(), pixels.data());
  CHECK_NEAR((Floats{pixels[0], pixels[1], pixels[3], pixels[9], pixels[18], pixels[35]}),
             {0.01F, 0.03F, 0.07F, 0.02F, 0.2F, 0.37F});
  flat[5] = 0.5F;
  CHECK_HAS(error_of([&] { layout.pack(std::as_bytes(std::span(flat)).data(), stored.data()); }),
            "image \"eye\" has a pixel");
}

TEST_CASE("grids and pictures are taken for images, and tables are not") {
  const auto taken = [](const Space& space) { return !likely_images(space).empty(); };
  CHECK(taken(cube({7, 7, 3}, 0, 255).of_whole_numbers()));
  CHECK(taken(cube({6, 7, 2}, 0, 1).of_whole_numbers()));
  CHECK(taken(cube({10, 10, 4}, 0, 1)));
  CHECK(taken(cube({64, 64}, 0, 1)));
  CHECK(!taken(cube({64, 64}, 0, INFINITY)));
  CHECK(!taken(cube({3, 3, 2}, 0, 1).of_whole_numbers()));
  CHECK(!taken(cube({15, 7}, -1, 1)));
  CHECK(!taken(cube({4, 15, 7}, -INFINITY, INFINITY)));
  CHECK(ObservationLayout(cube({8, 8, 111}, 0, 1).seeing({""})).images().at(0).shape == Shape{111, 8, 8});
}

TEST_CASE("the observation normaliser counts only the numbers beside an image") {
  const Space space = Space::tuple({Space::image(1, 7, 7), cube({2}, -9, 9)});
  const auto play = [](const Moment& m) {
    std::ranges::fill(m.agent().observation, 200);
    m.agent().observation[49] = 3;
    m.agent().observation[50] = -4;
  };
  for (const char* algorithm : {"algorithm.name=a2c", "algorithm.name=a3c"}) {
    const TempDir dir;
    train(make_spec({.play = play, .agents = {{"agent", space, Space::discrete(2)}}},
                    {algorithm, "model.normalize_observations=true", "stop.updates=2"}),
          dir.path);
    const Batch weights =
        CheckpointStore(dir.path).newest_whole(Load::weights).checkpoint.value().learner.weights;
    CHECK(values<double>(weights, "agent/filter/mean") == std::vector<double>{3, -4});
  }
}

}  // namespace
}  // namespace troupe::test
