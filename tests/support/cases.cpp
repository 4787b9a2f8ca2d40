#include "tests/support/cases.hpp"

#include <sstream>

#include "core/offline/data_set.hpp"
#include "core/offline/recording.hpp"

namespace troupe::test {
namespace {

/// Counts every hook, and logs the mean reward of each minibatch.
struct Census final : Callbacks {
  void on_episode_start(const EpisodeView& /*episode*/, Metrics& metrics) override {
    metrics.sum("starts", 1);
  }
  void on_episode_step(const EpisodeView& /*episode*/, Metrics& metrics) override { metrics.sum("steps", 1); }
  void on_episode_end(const EpisodeView& episode, Metrics& metrics) override {
    metrics.sum("ends", 1);
    metrics.max("longest", static_cast<double>(episode.length));
  }
  void on_sample_end(std::span<const Batch> /*trajectories*/, Metrics& metrics) override {
    metrics.sum("fragments", 1);
  }
  void on_train_result(Report& report) override { report.set("twice_the_updates", 2 * report["updates"]); }

  void on_learn_on_batch(const BatchView& batch, Metrics& metrics) override {
    double total = 0;
    for (const float reward : batch.rows.view<float>(column::reward)) total += reward;
    metrics.mean("batch_reward", total / static_cast<double>(batch.rows.rows()));
    metrics.sum("batch_rows", static_cast<double>(batch.rows.rows()));
    if (batch.learner == 0) metrics.sum("batches", 1);
  }
};

const bool registered = register_callbacks<Census>("test:census", "Counts its calls.");

Script with_observation(Script script, const Space& space) {
  script.agents[0].observation = space;
  script.play = [space, inner = script.play](const Moment& m) {
    inner(m);
    for (uint8_t& pixel : m.agent().pixels) pixel = static_cast<uint8_t>(m.rng.next());
    for (size_t i = 0; i < space.choices().size(); ++i) {
      if (space.whole(i)) m.agent().observation[i] = static_cast<float>(m.rng.below(256));
      if (space.choices()[i] > 0)
        m.agent().observation[i] = static_cast<float>(m.rng.below(space.choices()[i]));
    }
  };
  return script;
}

const Space plane = Space::box({-1, 0}, {1, 5});
const Settings ppo{"algorithm.name=ppo", "algorithm.epochs=2", "algorithm.entropy_weight=0.1",
                   "algorithm.clip=0.02", "algorithm.learning_rate=0.01"};
const Settings replay{"algorithm.warmup_steps=0",       "algorithm.fragment_steps=20",
                      "algorithm.updates_per_step=0.1", "algorithm.learning_rate=0.01",
                      "algorithm.target_period=30",     "algorithm.adam_epsilon=1e-4"};
const Settings dqn = Settings{"algorithm.name=dqn"} + replay;
const Settings sac = Settings{"algorithm.name=sac"} + replay;
const Settings cql{"algorithm.name=cql", "algorithm.batch_size=19", "algorithm.adam_epsilon=1e-4"};
const Settings streamed{"workers.count=1", "algorithm.fragment_steps=45", "algorithm.batch_steps=1",
                        "algorithm.learning_rate=0.01"};

std::vector<Case> odd_shapes() {
  const Space nested =
      Space::dict({{"flags", Space::multi_binary(3)}, {"pair", Space::tuple({Space::discrete(4), plane})}});
  const Space mixed = Space::tuple(
      {plane, Space::discrete(3), Space::box({0}, {4}).of_whole_numbers(), Space::multi_binary(1)});
  const Space depths = Space::box(Floats(112, -4), Floats(112, 4)).shaped({7, 8, 2});
  const Space cameras = Space::dict({{"front", Space::image(3, 17, 16)},
                                     {"pair", plane},
                                     {"depths", depths},
                                     {"gear", Space::discrete(3)}});
  const Space entity =
      Space::dict({{"place", plane}, {"kind", Space::discrete(3)}, {"id", Space::discrete(40)}});
  const Space crowd = Space::dict(
      {{"own", plane}, {"others", Space::sequence(entity, 5)}, {"ids", Space::multi_discrete({30, 4, 30})}});
  const Settings embedded{"model.largest_one_hot=10", "model.embedding=3", "model.hidden=[7]"};
  return {
      {with_observation(noise(1, Space::discrete(3)), crowd),
       ppo + embedded + Settings{"algorithm.fragment_steps=19"}},
      {with_observation(noise(1, plane), cameras),
       ppo + Settings{R"(model.policy_inputs=["gear", "depths"])", "model.normalize_observations=true",
                      "model.gru=3", "model.hidden=[5]", "algorithm.fragment_steps=9"}},
      {with_observation(noise(1, plane), crowd),
       sac + embedded +
           Settings{"model.policy_inputs=own", R"(model.critic_inputs=["others", "ids"])",
                    "env.history={own=2}", "algorithm.batch_size=9", "model.sets=pooling"}},
      {with_observation(noise(1, plane), Space::sequence(plane, 3)),
       sac + Settings{"model.sets=pooling", "model.set_width=5", "model.hidden=[7]", "algorithm.batch_size=9",
                      "env.frame_stack=2"}},
      // More rows than a tile.
      {with_observation(noise(1, Space::discrete(3)), Space::discrete(500)),
       dqn + embedded + Settings{"algorithm.batch_size=600"}},
      {noise(3, plane),
       ppo + Settings{"model.network=residual", "model.hidden=[6, 6, 5]", "algorithm.fragment_steps=19"}},
      {with_observation(noise(1, Space::discrete(3)), Space::image(2, 9, 11)),
       ppo + Settings{"model.convolutions=impala", "model.conv_channels=[3, 2]", "model.hidden=[5]",
                      "algorithm.fragment_steps=9"}},
      {noise(3, plane), Settings{"algorithm.name=xqc", "model.hidden=[17, 9]", "algorithm.batch_size=37",
                                 "algorithm.atoms=11", "replay.selector=prioritized"} +
                            replay},
      {noise(4, Space::discrete(2)),
       ppo + Settings{"algorithm.fragment_steps=256", "algorithm.minibatch_size=128"}},
      {noise(1, Space::discrete(1)), ppo + Settings{"algorithm.fragment_steps=1", "model.hidden=[1]"}},
      {noise(17, Space::discrete(19), true),
       ppo + Settings{"algorithm.fragment_steps=131", "model.hidden=[33, 7, 130]", "model.activation=relu"}},
      {noise(3, plane), ppo + Settings{"algorithm.fragment_steps=67", "algorithm.minibatch_size=23",
                                       "model.hidden=[49, 15]", "model.initial_log_std=-0.5"}},
      {noise(150, Space::box(Floats(9, -1), Floats(9, 1))),
       ppo + Settings{"algorithm.fragment_steps=300", "algorithm.minibatch_size=300", "model.hidden=[]"}},
      {noise(5, Space::discrete(6), true),
       ppo + Settings{"algorithm.fragment_steps=37", "model.hidden=[81]", "model.shared=true"}},
      {noise(5, plane), ppo + Settings{"algorithm.fragment_steps=9", "model.shared=true",
                                       "model.activation=relu", "env.copies=2"}},
      {with_observation(noise(1, Space::multi_discrete({3, 2, 5}), true), nested),
       ppo + Settings{"model.normalize_observations=true", "env.frame_stack=2"}},
      {noise(4, Space::discrete(3), true), {"algorithm.name=a2c", "algorithm.entropy_weight=0.1"}},
      {noise(4, Space::discrete(3), true), Settings{"algorithm.name=impala", "model.shared=true"} + streamed},
      {noise(4, plane), Settings{"algorithm.name=appo", "algorithm.minibatch_size=30"} + streamed},
      // More rows than the fused loss takes at a time.
      {noise(4, Space::discrete(3), true),
       {"algorithm.name=a2c", "algorithm.fragment_steps=801", "model.hidden=[9]",
        "algorithm.entropy_weight=0.1"}},
      {noise(4, plane), Settings{"algorithm.name=impala", "model.shared=true", "model.hidden=[9]"} +
                            streamed + Settings{"algorithm.fragment_steps=801"}},
      {with_observation(noise(1, plane), Space::image(1, 7, 9)),
       Settings{"algorithm.name=impala", "model.lstm=5", "env.frame_stack=2", "model.critic_hidden=[3]"} +
           streamed},
      {with_observation(noise(1, mixed, true), cameras),
       ppo + Settings{"model.normalize_observations=true", "env.frame_stack=2"}},
      {with_observation(noise(1, mixed), cameras),
       Settings{"algorithm.name=impala", "model.lstm=5"} + streamed},
      {with_observation(noise(1, plane), cameras),
       sac + Settings{"algorithm.batch_size=9", "model.hidden=[7]"}},
      {with_observation(noise(1, Space::discrete(3)), depths),
       dqn + Settings{"algorithm.batch_size=300", "model.hidden=[7]"}},
      {with_observation(noise(1, mixed, true), cameras), {"algorithm.name=bc", "algorithm.batch_size=21"}},
      {noise(3, plane),
       ppo + Settings{"env.copies=2", "policies.both.agents=*", "model.central_critic=true",
                      "algorithm.curiosity=rnd", "algorithm.fragment_steps=19", "model.hidden=[9]"}},
      {noise(3, Space::discrete(3), true),
       Settings{"algorithm.name=impala", "env.copies=2", "model.central_critic=true", "model.lstm=5"} +
           streamed},
      {with_observation(noise(1, Space::discrete(3)), cameras),
       ppo + Settings{"algorithm.curiosity=rnd", "algorithm.fragment_steps=9", "model.hidden=[7]",
                      "algorithm.epochs=1"}},
      {noise(3, Space::discrete(3), true),
       dqn + Settings{"env.copies=2", "policies.agent_0.model={ lstm = 3, hidden = [5] }",
                      "policies.agent_0.algorithm.batch_size=70", "replay.selector=prioritized"}},
      {noise(4, Space::discrete(2)), dqn},
      {noise(4, Space::discrete(3), true), dqn + Settings{"model.gru=5", "model.hidden=[6]"}},
      {noise(4, plane), ppo + Settings{"model.gru=7", "model.hidden=[6]", "algorithm.fragment_steps=21"}},
      {noise(4, plane),
       ppo + Settings{"model.custom=swiglu", "model.hidden=[]", "algorithm.fragment_steps=21"}},
      {with_observation(noise(1, plane), Space::image(2, 8, 11)),
       ppo + Settings{"model.critic_encoder=true", "algorithm.critic_learning_rate=0.02", "model.hidden=[5]",
                      "model.conv_channels=[3, 2]", "model.conv_kernels=[3, 2]", "model.conv_strides=[2, 3]",
                      "model.conv_padding=same", "algorithm.fragment_steps=9"}},
      {with_observation(noise(1, plane), cameras), Settings{"algorithm.name=td3", "model.critic_encoder=true",
                                                            "algorithm.batch_size=9", "model.hidden=[7]"} +
                                                       replay},
      {noise(3, plane), sac + Settings{"algorithm.weight_decay=3", "algorithm.adam_beta1=0.5",
                                       "algorithm.adam_beta2=0.9", "model.hidden=[9]"}},
      {noise(7, Space::discrete(9), true),
       dqn + Settings{"algorithm.batch_size=37", "model.hidden=[21, 50]", "replay.selector=prioritized"}},
      {noise(3, Space::discrete(3), true),
       dqn + Settings{"algorithm.batch_size=1", "algorithm.dueling=false", "algorithm.double_q=false",
                      "model.activation=tanh", "algorithm.huber_delta=0.3"}},
      {noise(3, Space::box({-2}, {2})), sac + Settings{"algorithm.batch_size=100"}},
      {noise(6, Space::box(Floats(5, 3), Floats(5, 4))),
       sac + Settings{"algorithm.batch_size=37", "model.hidden=[21, 50]", "model.activation=tanh",
                      "replay.selector=prioritized", "algorithm.n_step=3"}},
      // Wide enough for two threads to share a layer.
      {noise(2, plane),
       sac + Settings{"algorithm.batch_size=70", "model.hidden=[180, 170]", "model.activation=tanh"}},
      {noise(2, plane), sac + Settings{"algorithm.batch_size=2", "model.hidden=[]"}},
      {noise(3, Space::discrete(5), true),
       dqn + Settings{"model.atoms=7", "algorithm.dueling=false", "model.hidden=[9]"}},
      {noise(3, Space::discrete(5), true), dqn + Settings{"model.noisy=true", "model.hidden=[9]"}},
      {noise(3, plane),
       Settings{"algorithm.name=td3", "algorithm.critics=1", "algorithm.policy_delay=1", "model.squash=false",
                "algorithm.critic_warmup_steps=10", "model.hidden=[9]", "replay.selector=prioritized"} +
           replay},
      {noise(3, mixed, true), {"algorithm.name=iql", "algorithm.batch_size=21", "model.hidden=[9]"}},
      {noise(3, plane), cql + Settings{"model.hidden=[17]"}},
      {noise(3, plane), cql + Settings{"algorithm.target_gap=0.5", "algorithm.cloning_updates=3",
                                       "algorithm.conservative_actions=1"}},
      {noise(3, plane),
       {"algorithm.name=bc", "algorithm.batch_size=21", "model.normalize_observations=true"}},
      {noise(3, Space::multi_discrete({3, 4}), true), {"algorithm.name=bc", "algorithm.batch_size=21"}},
  };
}

/// Those of the settings that the algorithm has.
Settings known_to(const std::string& algorithm, const Settings& settings) {
  const Config config(algorithm, "");
  Settings known{"algorithm.name=" + algorithm};
  for (const std::string& setting : settings) {
    const Option* option = config.options().find(setting.substr(0, setting.find('=')));
    if (option && option->applies()) known.push_back(setting);
  }
  return known;
}

/// What each built-in algorithm must take, so that one which starts to refuse a case does not go untested.
bool accepts(const std::string& algorithm, const Case& one) {
  const auto is_among = [&](const Settings& names) { return std::ranges::count(names, algorithm) > 0; };
  const bool is_continuous = one.script.agents[0].action.kind() == Space::Kind::box;
  return !is_among(is_continuous ? Settings{"apex", "dqn", "pqn", "rainbow"} : Settings{"td3", "tqc", "xqc"});
}

/// The setting that names a briefly trained run of the script, which lasts as long as the program.
std::string teacher_for(const Script& script) {
  static std::map<std::string, TempDir> runs;
  const AgentSpec& agent = script.agents[0];
  const auto [run, is_new] = runs.try_emplace(agent.observation.describe() + agent.action.describe());
  if (is_new) {
    const Spec spec = make_spec(script, {"algorithm.name=ppo", "model.hidden=[3]", "stop.updates=1"});
    train(spec, run->second.path);
  }
  return "algorithm.teacher=" + run->second.path.string();
}

void add_cases_of(const std::string& algorithm, bool custom, std::vector<Case>& cases) {
  const Settings common =
      known_to(algorithm, replay + Settings{"workers.count=1", "replay.shards=1", "algorithm.batch_steps=1",
                                            "algorithm.batch_size=7", "algorithm.epochs=2",
                                            "algorithm.minibatch_size=11", "model.hidden=[8]"});
  const Settings convolutions{"model.conv_channels=[3, 2]", "model.conv_kernels=[3, 2]",
                              "model.conv_strides=[2, 1]"};
  const size_t before = cases.size();
  for (const Space& action : {Space::discrete(3), plane}) {
    const bool is_continuous = action.kind() == Space::Kind::box;
    const Settings brief =
        common + known_to(algorithm, Settings(is_continuous ? 1 : 0, "algorithm.conservative_actions=1"));
    const Script vectors = noise(3, action, !is_continuous);
    const Script images = with_observation(vectors, Space::image(2, 7, 9));
    std::vector<Case> wanted =
        custom ? std::vector<Case>{{vectors, brief + Settings{"model.custom=test:stateful"}}}
               : std::vector<Case>{{vectors, brief + Settings{"model.layer_norm=true"}},
                                   {images, brief + convolutions},
                                   {vectors, brief + Settings{"model.lstm=5", "model.sequence_length=4"}}};
    for (Case& one : wanted) {
      if (algorithm == "distill") one.settings.insert(one.settings.begin(), teacher_for(one.script));
      const std::string refusal = error_of<UsageError>([&] { make_spec(one.script, one.settings); });
      const bool is_accepted = refusal == error_of([] {});
      const std::string what =
          fmt::format("{} with {} on {}: {}", algorithm, one.settings.back(), action.describe(), refusal);
      if (Registry<Algorithm>::find(algorithm)->yields) {
        CHECK_MESSAGE(is_accepted == accepts(algorithm, one), what);
      } else if (!is_accepted) {
        MESSAGE("not tested: ", what);
      }
      if (is_accepted) cases.push_back(one);
    }
  }
  INFO(algorithm, " accepts neither a Discrete action nor a Box");
  CHECK(cases.size() > before);
}

}  // namespace

void for_each_case(Models models, const std::function<void(const Case&)>& check) {
  std::vector<Case> cases = models == Models::custom ? std::vector<Case>() : odd_shapes();
  for (const std::string& algorithm : Registry<Algorithm>::names()) {
    if (algorithm.starts_with("test:") || algorithm == "auto") continue;  // Those learn nothing themselves.
    if (models != Models::custom) add_cases_of(algorithm, false, cases);
    if (models != Models::built_in) add_cases_of(algorithm, true, cases);
  }
  size_t shard = 0, shards = 1;
  if (const char* given = std::getenv("TROUPE_TEST_SHARD")) std::istringstream(given) >> shard >> shards;
  for (size_t i = shard; i < cases.size(); i += shards) {
    Case& one = cases[i];
    INFO(fmt::format("{} on {}", fmt::join(one.settings, " "), one.script.agents[0].action.describe()));
    one.settings.emplace_back("callbacks=test:census");
    check(one);
  }
}

Batch random_table(const Script& script, size_t steps) {
  const Spec spec = make_spec(script, {"algorithm.name=ppo"});
  return record_episodes({spec, UpdatePath(*spec, {}, 0).weights()},
                         {.behaviour = Behaviour::random, .steps = steps});
}

Spec spec_of(const Case& one, const Settings& changes) {
  const Spec spec = make_spec(one.script, one.settings + changes);
  // A worker's gradients come from the same code as a learner's, so that is where they are checked.
  const_cast<RunSpec&>(*spec).plan.worker_gradients = false;
  return spec;
}

Loop start(const Case& one, const Settings& changes, const std::shared_ptr<ThreadPool>& pool) {
  const Spec spec = spec_of(one, changes);
  return Loop(
      spec, [&] { return to_data_set({random_table(one.script, 50)}, spec->policies[0].agent).trajectory; },
      pool);
}

std::vector<Draw> next_draws(Loop& loop) {
  std::vector<Draw> draws;
  if (!loop.spec->plan.offline) {
    // Every other round keeps the old weights, so that V-trace has something to correct.
    if (loop.rounds % 2 == 0 || loop.spec->plan.synchronous) loop.weights = loop.path.publish();
    loop.gather();
    while (auto draw = loop.shard.draw()) {
      draws.push_back(std::move(*draw));
      loop.shard.learned({});
    }
    return draws;
  }
  while (draws.empty() || draws.back().data[0].empty()) {
    loop.shard.admit();
    draws.push_back(loop.shard.draw().value());
    loop.shard.learned({});
  }
  Batch& data = draws.back().data[0];
  const ReplayPlan& plan = loop.spec->plan_of(0).replay.value();
  Batch two =
      data.with_rows(2 * (plan.state_size > 0 ? plan.sequences() * plan.sequence_rows() : plan.batch_size));
  copy_rows(data, 0, two, 0, two.rows());
  data = two;
  return draws;
}

Floats gradient_of(Loop& loop, const Draw& draw, const std::string& tensor) {
  loop.path.begin(draw);
  loop.path.gradients();
  const TensorSpec& spec = loop.spec->policies[0].model.tensor(tensor);
  const Floats all = values(loop.path.take_gradients().gradients[0], "gradient");
  return {&all[spec.offset], &all[spec.offset] + spec.size};
}

Script one_paid_step(const Space& action, float reward) {
  return {.play =
              [reward](const Moment& m) {
                m.agent().observation[0] = static_cast<float>(m.time);
                m.agent().reward = reward;
                if (!m.agent().mask.empty()) m.agent().mask[1] = 0;
              },
          .time_limit = 1,
          .agents = {Script::agent("agent", 1, action, action.total_choices() == 3)}};
}

Draw draw_with_actions(Loop& loop, const Floats& actions) {
  Draw draw = next_draws(loop).back();
  for (auto& [name, array] : draw.data[0].columns()) {
    if (name != column::action) continue;
    const std::span<float> numbers = array.edit<float>();
    for (size_t i = 0; i < numbers.size(); ++i) numbers[i] = actions[i % actions.size()];
  }
  return draw;
}

Metrics metrics_of(Loop& loop, const Draw& draw) {
  loop.path.begin(draw);
  loop.path.gradients();
  loop.path.apply();
  return loop.path.take_metrics();
}

void check_same_metrics(const Metrics& actual, const Metrics& expected, double tolerance) {
  for (const Metrics::Entry& entry : expected.entries()) {
    CAPTURE(entry.name);
    if (!entry.name.starts_with("seconds_") && entry.name != "model/on_device")
      CHECK(actual[entry.name] == doctest::Approx(entry.value()).epsilon(tolerance));
  }
}

}  // namespace troupe::test
