#include "core/offline/recording.hpp"

#include <deque>

#include "core/offline/data_set.hpp"
#include "core/rollout/recorder.hpp"

namespace troupe {

Batch record_episodes(const SavedRun& run, const Recording& recording) {
  const RunSpec& spec = *run.spec;
  const PolicySpec& policy = spec.policies.at(recording.policy);
  Player player(spec, {.behaviour = recording.behaviour,
                       .clips_rewards = false,
                       .most_steps = spec.config().evaluation.max_episode_steps});
  player.load(run.weights);
  const Decisions& decisions = player.groups()[0].decisions[recording.policy];
  const std::vector<size_t>& lanes = player.groups()[0].lanes[recording.policy];
  VectorEnv& env = player.envs();

  // A recorder for each agent keeps every agent's episode in one piece.
  constexpr size_t piece_steps = 256;
  std::deque<Recorder> recorders;
  for (size_t agent = 0; agent < env.agent_count(); ++agent) {
    recorders.emplace_back(policy, player.policy(recording.policy).extra_columns(), std::vector<int32_t>{0},
                           piece_steps);
  }

  std::vector<Batch> tables;
  size_t steps = 0;
  for (size_t episode = 0; episode < recording.episodes && steps < recording.steps; ++episode) {
    player.start(0, Rng(static_cast<uint64_t>(recording.seed), Stream::recording,
                        {static_cast<uint64_t>(recording.behaviour), episode}));
    std::vector<std::vector<Batch>> pieces(env.agent_count());
    while (env.running(0)) {
      player.decide();
      for (size_t row = 0; row < decisions.rows; ++row) recorders[lanes[row]].record(0, decisions, row);
      env.step();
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
