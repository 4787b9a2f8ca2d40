#include <cmath>
#include <set>

#include "core/replay/resharding.hpp"
#include "core/replay/saved_shard.hpp"
#include "core/rollout/evaluator.hpp"
#include "tests/support/cases.hpp"

namespace troupe::test {
namespace {

constexpr size_t rows_each = 5;
const Settings recurrent{"algorithm.name=dqn",
                         "model.hidden=[]",
                         "model.lstm=1",
                         "model.sequence_length=3",
                         "model.burn_in=2",
                         "algorithm.n_step=2",
                         "algorithm.gamma=0.5",
                         "algorithm.dueling=false",
                         "model.normalize_observations=false",
                         "algorithm.warmup_steps=0",
                         "algorithm.batch_size=600",
                         "algorithm.fragment_steps=24",
                         "algorithm.updates_per_step=0.05",
                         "algorithm.huber_delta=100"};

/// Episodes of 8 steps, which observe their time and pay 1.
Script counting(Status end) {
  return {.play =
              [end](const Moment& m) {
                m.agent().observation[0] = static_cast<float>(m.time);
                m.agent().reward = 1;
                if (m.time == 8) m.agent().status = end;
              },
          .agents = {Script::agent("agent", 1, Space::discrete(1))}};
}

/// Every gate is half open, and the cell's input is tanh(time / 4). Q is three times the output.
void pin_memory(Loop& loop) {
  loop.pin({{"lstm.input", {0, 0, 0.25F, 0}}, {"q.0.weight", {3}}});
}

double cell_after(int time) {
  double cell = 0;
  for (int t = 0; t <= time; ++t) cell = cell / 2 + std::tanh(t / 4.0) / 2;
  return cell;
}

double error_at(int time, Status end) {
  const auto q = [](int t) { return 3 * std::tanh(cell_after(t)) / 2; };
  const int steps = std::min(2, 8 - time);
  const bool ends = time + steps == 8 && end == Status::terminated;
  return q(time) - (steps == 2 ? 1.5 : 1) - (ends ? 0 : std::pow(0.5, steps) * q(time + steps));
}

void check_sequences(const Batch& data, const std::set<int>& expected) {
  const Floats time = values(data, column::observation);
  const Floats next = values(data, column::next_observation);
  const auto trained = values<uint8_t>(data, column::trained);
  std::set<int> learnt;
  for (size_t first = 0; first < data.rows(); first += rows_each) {
    CHECK(data.view<float>(column::state)[2 * first + 1] ==
          doctest::Approx(cell_after(static_cast<int>(time[first]) - 1)));
    CHECK(data.view<float>(column::next_state)[2 * first + 1] ==
          doctest::Approx(cell_after(static_cast<int>(next[first]) - 1)));
    size_t count = 0;
    for (size_t i = 0; i < rows_each; ++i) {
      if (trained[first + i] == 0) continue;
      ++count;
      learnt.insert(static_cast<int>(time[first + i]));
      CHECK(time[first + i] == time[first] + static_cast<float>(i));
      CHECK((i >= 2 || time[first] == 0));
    }
    CHECK(count <= 3);
  }
  CHECK(learnt == expected);
}

TEST_CASE("a replayed sequence starts from its stored state, and has a burn-in unless it starts an episode") {
  Loop loop(make_spec(counting(Status::terminated), recurrent));
  pin_memory(loop);
  check_sequences(next_draws(loop).back().data[0], {0, 1, 2, 3, 4, 5, 6, 7});

  // The last step's window ends where the one before it did.
  Loop stopped(make_spec(counting(Status::truncated), recurrent));
  pin_memory(stopped);
  check_sequences(next_draws(stopped).back().data[0], {0, 1, 2, 3, 4, 5, 6});
}

TEST_CASE("recurrent Q-learning's errors are those of an LSTM that saw the whole episode") {
  for (const char* backend : {"model.backend=fused", "model.backend=torch"}) {
    for (const Status end : {Status::terminated, Status::truncated}) {
      Loop loop(make_spec(counting(end), recurrent + Settings{backend, "replay.selector=prioritized"}));
      pin_memory(loop);
      const Draw draw = next_draws(loop).back();
      const Batch& data = draw.data[0];
      const Floats errors = values(loop.learn(draw).errors[0], column::error);
      double squares = 0;
      double count = 0;
      for (size_t row = 0; row < data.rows(); ++row) {
        if (data.view<uint8_t>(column::trained)[row] == 0) continue;
        const auto time = static_cast<int>(data.view<float>(column::observation)[row]);
        CHECK(data.view<int64_t>(column::key)[row] % 8 == time);
        CHECK(errors[row] == doctest::Approx(std::abs(error_at(time, end))).epsilon(1e-4));
        squares += std::pow(error_at(time, end), 2);
        ++count;
      }
      CHECK(loop.path.take_metrics()["q_loss"] == doctest::Approx(squares / 2 / count).epsilon(1e-4));
    }
  }
}

TEST_CASE("stored states outlast a checkpoint, and being shared among more shards") {
  Loop loop(make_spec(counting(Status::terminated), recurrent));
  pin_memory(loop);
  next_draws(loop);
  const std::array saved{loop.shard.state()};
  check_saved_shard(*loop.spec, saved[0]);

  const Spec spread = make_spec(counting(Status::terminated),
                                recurrent + Settings{"replay.shards=2", "workers.sample_async=true"});
  for (const Batch& state : {saved[0], share_of_saved(*spread, saved, 0)[0]}) {
    const auto table = make_table(loop.spec->plan_of(0), loop.spec->policies[0].agent);
    table->append(state.section("agent"));
    Rng rng(1);
    check_sequences(table->draw(1, {}, rng), {0, 1, 2, 3, 4, 5, 6, 7});
  }
}

TEST_CASE("an LSTM is refused beside hindsight, and beside a data set's returns of several steps") {
  const Settings settings{"env.id=BitFlip-v0", "algorithm.name=dqn", "model.lstm=4"};
  CHECK_HAS(error_of([&] { make_spec(settings + Settings{"offline.path=shown", "algorithm.n_step=2"}); }),
            "with algorithm.n_step = 1");
  CHECK_HAS(error_of([&] { make_spec(settings + Settings{"replay.hindsight=0.5"}); }),
            "for the goal that it had");
}

TEST_CASE(
    "demonstrations have no states, and yet their errors are those of an LSTM that saw the whole episode") {
  const Script script = counting(Status::terminated);
  const Settings whole{"offline.path=shown",         "offline.share=0.5", "algorithm.n_step=1",
                       "model.sequence_length=8",    "model.burn_in=8",   "algorithm.batch_size=70",
                       "replay.selector=prioritized"};
  for (const char* backend : {"model.backend=fused", "model.backend=torch"}) {
    Loop loop = start({script, recurrent + whole}, {backend});
    // With a bias, even the first observation leaves a trace.
    loop.pin({{"lstm.input", {0, 0, 0.25F, 0}}, {"lstm.bias", {0, 0, 1, 0}}, {"q.0.weight", {3}}});
    const auto q = [](int time) {
      double cell = 0;
      for (int t = 0; t <= time; ++t) cell = cell / 2 + std::tanh(t / 4.0 + 1) / 2;
      return 3 * std::tanh(cell) / 2;
    };
    const Draw draw = next_draws(loop).back();
    const Batch& data = draw.data[0];
    REQUIRE(data.rows() == 9 * 16);
    const Floats errors = values(loop.learn(draw).errors[0], column::error);
    size_t shown = 0;
    for (size_t row = 0; row < data.rows(); ++row) {
      if (data.view<uint8_t>(column::trained)[row] == 0) continue;
      const auto time = static_cast<int>(data.view<float>(column::observation)[row]);
      shown += data.view<int64_t>(column::key)[row] < 0 ? 1 : 0;
      CHECK(errors[row] ==
            doctest::Approx(std::abs(q(time) - 1 - (time == 7 ? 0 : q(time + 1) / 2))).epsilon(1e-4));
    }
    CHECK(shown >= 5);
  }
}

TEST_CASE("with an LSTM or GRU, DQN answers from what it saw three steps before, and without one it cannot") {
  const auto cues = std::make_shared<std::map<int, float>>();
  const Script script{.play = [cues](const Moment& m) {
    if (m.time == 0) (*cues)[m.instance] = static_cast<float>(m.rng.below(2));
    m.agent().observation[0] = m.time == 0 ? 2 * (*cues)[m.instance] - 1 : 0;
    if (m.time < 4) return;
    m.agent().reward = m.agent().action[0] == (*cues)[m.instance] ? 1 : 0;
    m.agent().status = Status::terminated;
  }};
  const auto score = [&](const Settings& memory) {
    Loop loop(make_spec(script, Settings{"algorithm.name=dqn", "stop.env_steps=12000", "model.hidden=[32]",
                                         "workers.envs=4"} +
                                    memory));
    while (loop.path.clock().env_steps < 12'000) loop.round();
    Evaluator evaluator(*loop.spec, 1, 1);
    evaluator.begin(loop.weights, 0, 100);
    evaluator.advance(infinity);
    return mean_return(evaluator.episodes());
  };
  CHECK(score({"model.lstm=16"}) > 0.95);
  CHECK(score({"model.gru=16"}) > 0.95);
  CHECK(score({}) < 0.65);
}

}  // namespace
}  // namespace troupe::test
