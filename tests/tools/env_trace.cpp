// Plays one episode of a built-in environment for a comparison with Gymnasium.
//
// Usage: env_trace ID SEED [env.args.KEY=VALUE...] < actions. Prints the spaces and the time limit, and
// then for the reset and each step the observation, the reward, and whether it is terminated and
// truncated.

#include <iostream>

#include <fmt/format.h>

#include "core/envs/vector_env.hpp"
#include "core/options/document.hpp"

int main(int argc, char** argv) try {
  using namespace troupe;
  const auto* entry = argc < 3 ? nullptr : Registry<EnvFactory>::find(argv[1]);
  if (!entry) fail("give a registered environment and a seed");
  const auto factory = entry->make();
  Options options;
  factory->declare(options);
  const Document arguments("", "trace", std::vector<std::string>(argv + 3, argv + argc));
  for (const Option& option : options) arguments.read(option);

  const EnvSpec spec = factory->make()->spec();
  for (const Space& space : {spec.agents.at(0).observation, spec.agents.at(0).action}) {
    fmt::print("{}\n{}\n", fmt::join(space.low(), " "), fmt::join(space.high(), " "));
  }
  fmt::print("{}\n", spec.time_limit);

  VectorEnv env([&] { return factory->make(); }, spec, 1, "trace");
  env.seed(0, Rng(std::stoull(argv[2])));
  env.reset(0);
  while (true) {
    const Agent& agent = env.agent(0);
    fmt::print("{} {} {:d} {:d}\n", fmt::join(agent.observation, " "), agent.reward,
               agent.status == Status::terminated, agent.status == Status::truncated);
    for (float& number : env.action(0)) std::cin >> number;
    if (!std::cin || !env.running(0)) return 0;
    env.step();
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
