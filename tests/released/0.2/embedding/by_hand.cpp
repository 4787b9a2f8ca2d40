// Two workers, a replay buffer and a learner, wired by hand. This program is their coordinator: it issues the
// credit, and reads the receipts. DQN learns CartPole.

#include <iostream>
#include <numeric>

#include <caf/scoped_actor.hpp>
#include <troupe/actors.hpp>

namespace {

using namespace troupe;

constexpr size_t worker_count = 2;
constexpr int64_t most_steps = 200'000;

/// Returns whether 20 episodes have averaged 200.
bool train(caf::actor_system& system) {
  const auto spec = RunSpec::parse(R"(
    env.id = "CartPole-v1"
    algorithm.name = "dqn"
    workers = { count = 2, envs = 4 }
    stop.env_steps = 200_000
  )");
  const caf::scoped_actor self(system);
  const Workplace place{spec, {}, caf::actor_cast<CoordinatorActor>(caf::actor(self))};
  const LearnerActor learner = spawn_learner(system, place, /*rank=*/0, /*generation=*/0);
  const ReplayActor buffer = spawn_replay_buffer(system, place, /*index=*/0);
  const RelayActor relay = spawn_weights_relay(system);
  std::vector<WorkerActor> workers(worker_count);
  for (size_t i = 0; i < worker_count; ++i) workers[i] = spawn_rollout_worker(system, place, {i}, buffer, {});
  std::vector actors{caf::actor_cast<caf::actor>(learner), caf::actor_cast<caf::actor>(buffer),
                     caf::actor_cast<caf::actor>(relay)};
  for (const WorkerActor& worker : workers) actors.push_back(caf::actor_cast<caf::actor>(worker));
  for (const caf::actor& actor : actors) self->monitor(actor);

  self->send(learner, Join{{learner}, {buffer}, {}, {}});
  self->send(learner, Audience{{{0, relay}}});
  self->send(buffer, StartShard{learner, {}, {}, {}});
  self->send(buffer, Resume{});

  // A synchronous round's credit names the weights that it is for, and the relay holds it until they come.
  int64_t round = 0, tickets = 0, steps = 0;
  const auto begin_round = [&] {
    for (size_t i = 0; i < worker_count; ++i)
      self->send(relay, Grant{{++tickets, i, {0, round}}, workers[i]});
    ++round;
  };
  std::vector<double> returns;
  bool solved = false, failed = false;
  for (begin_round(); !solved && !failed && steps < most_steps;) {
    self->receive([](Ready) {},
                  [&](const Receipt& receipt) {
                    steps += receipt.env_steps;
                    for (const Episode& episode : receipt.episodes) returns.push_back(episode.total_return);
                    solved = returns.size() >= 20 &&
                             std::accumulate(returns.end() - 20, returns.end(), 0.0) >= 20 * 200;
                    begin_round();
                  },
                  [&](const caf::down_msg& down) {
                    std::cerr << system.render(down.reason) << '\n';
                    failed = true;
                  });
  }
  for (const caf::actor& actor : actors) self->send_exit(actor, caf::exit_reason::user_shutdown);
  std::cout << (solved ? "solved in " : "not solved in ") << steps << " steps\n";
  return solved;
}

}  // namespace

int main() try {
  caf::actor_system_config settings;
  configure_scheduler(settings);
  caf::actor_system system(settings);
  return train(system) ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
