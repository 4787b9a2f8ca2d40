#include "core/offline/recording.hpp"

#include <deque>

#include "core/offline/data_set.hpp"
#include "core/rollout/recorder.hpp"

namespace troupe {
namespace {

int64_t decisions_until_limit(const EnvSpec& spec) {
  const auto repeat = static_cast<int64_t>(spec.action_repeat);
  return (spec.time_limit + repeat - 1) / repeat;
}

/// A student's environment, which is kept in step with its teacher's.
class Shadow {
 public:
  Shadow(const RunSpec& student, const SavedRun& teacher, Player& leader)
      : student_(student),
        teacher_(*teacher.spec),
        leader_(leader),
        player_(student, {.behaviour = Behaviour::random,
                          .clips_rewards = false,
                          .most_steps = decisions_until_limit(leader.envs().spec())}) {
    const auto wrappers = [](const RunSpec& spec) {
      const Option* option = spec.config().options().find("env.wrappers");
      return option ? option->text() : "";
    };
    same_wrappers_ = wrappers(student_) == wrappers(teacher_);
    player_.envs().set_clock(teacher.weights.clock.env_steps);
    const auto same_action = [](const AgentSpec& one, const AgentSpec& other) {
      return one.action.plain() == other.action.plain();
    };
    if (!std::ranges::equal(student_.env.agents, teacher_.env.agents, same_action))
      fail("they have different actions");
  }

  Player& player() { return player_; }
  const Decisions& decisions() const { return decisions_; }

  /// Takes the actions that the leader has decided on.
  void decide() {
    player_.decide();
    decisions_ = player_.groups()[0].decisions[0];
    const Space& action = student_.policies[0].agent.action;
    for (size_t row = 0; row < decisions_.rows; ++row) {
      const size_t lane = player_.groups()[0].lanes[0][row];
      const std::span<const float> chosen = leader_.envs().action(lane);
      std::ranges::copy(chosen, player_.envs().action(lane).begin());
      for (size_t i = 0; i < chosen.size(); ++i)
        decisions_.actions[row * chosen.size() + i] = action.to_model(i, chosen[i]);
    }
  }

  /// A wrapper may change rewards and observations, and leave the episode as it is.
  void step() {
    VectorEnv& own = player_.envs();
    const VectorEnv& theirs = leader_.envs();
    own.step();
    for (size_t lane = 0; lane < own.agent_count(); ++lane) {
      const Space& seen = student_.env.agents[lane].observation;
      const bool looks_alike =
          seen != teacher_.env.agents[lane].observation ||
          std::equal(own.observation(lane), own.observation(lane) + seen.bytes(), theirs.observation(lane));
      if (own.agent(lane).status != theirs.agent(lane).status ||
          (same_wrappers_ && (own.reward(lane) != theirs.reward(lane) || !looks_alike)))
        fail("the same seed and actions gave them different episodes");
    }
  }

 private:
  const RunSpec& student_;
  const RunSpec& teacher_;
  Player& leader_;
  Player player_;
  Decisions decisions_;
  bool same_wrappers_ = true;
};

}  // namespace

Batch record_episodes(const SavedRun& run, const RecordingPlan& recording) {
  const RunSpec& spec = *run.spec;
  const PolicySpec& policy = (recording.student ? *recording.student : spec).policies.at(recording.policy);
  Player leader(spec, {.behaviour = recording.behaviour,
                       .clips_rewards = false,
                       .most_steps = spec.config().evaluation.max_episode_steps});
  if (!run.weights.policies.empty()) leader.load(run.weights);
  std::optional<Shadow> shadow;
  if (recording.student) shadow.emplace(*recording.student, run, leader);
  Player& player = shadow ? shadow->player() : leader;
  const Decisions& decisions = shadow ? shadow->decisions() : player.groups()[0].decisions[recording.policy];
  const std::vector<size_t>& lanes = player.groups()[0].lanes[recording.policy];
  const VectorEnv& env = player.envs();

  // A recorder for each agent keeps every agent's episode in one piece.
  constexpr size_t piece_steps = 256;
  std::deque<Recorder> recorders;
  for (size_t agent = 0; agent < env.agent_count(); ++agent) {
    recorders
        .emplace_back(policy, player.policy(recording.policy).extra_columns(), std::vector<int32_t>{0},
                      piece_steps)
        .keep_only_true_steps();
  }

  std::vector<Batch> tables;
  size_t steps = 0;
  for (size_t episode = 0; episode < recording.episodes && steps < recording.steps; ++episode) {
    const Rng rng(static_cast<uint64_t>(recording.seed), Stream::recording,
                  {static_cast<uint64_t>(recording.behaviour), episode});
    leader.start(0, rng);
    if (shadow) player.start(0, rng);
    std::vector<std::vector<Batch>> pieces(env.agent_count());
    while (env.running(0)) {
      leader.decide();
      if (shadow) shadow->decide();
      for (size_t row = 0; row < decisions.rows; ++row) recorders[lanes[row]].record(0, decisions, row);
      leader.envs().step();
      if (shadow) shadow->step();
      for (const size_t agent : policy.agents) {
        recorders[agent].observe(0, player.outcome(agent));
        if (env.running(0) && env.length(0) % piece_steps != 0) continue;
        recorders[agent].cut(0, player.outcome(agent));
        if (const Batch piece = recorders[agent].finish(); !piece.empty())
          pieces[agent].push_back(to_table(piece, policy.agent));
      }
    }
    const size_t before = steps;
    for (const std::vector<Batch>& own : pieces) steps += tables.emplace_back(concatenate(own)).rows();
    if (steps == before && recording.episodes == SIZE_MAX)
      fail("the policy {} took no step in an episode", in_quotes(policy.name));
  }

  Batch all = concatenate(tables);
  if (all.empty()) fail("the policy {} took no step", in_quotes(policy.name));
  if (steps <= recording.steps) return all;
  Batch kept = all.with_rows(recording.steps);
  copy_rows(all, 0, kept, 0, recording.steps);
  const auto flags = [&](const char* name) {
    return std::ranges::find(kept.columns(), name, &Column::name)->array.edit<uint8_t>();
  };
  flags(column::truncated).back() = flags(column::terminated).back() == 0 ? 1 : 0;
  return kept;
}

}  // namespace troupe
