#include "core/config/defaults.hpp"

namespace troupe {

void Defaults::let_rate_fall(double first) {
  std::string points = fmt::format("[0, {:g}]", first);
  if (!ends_before(3'000'000)) points += fmt::format(", [2000000, {:g}]", 0.3 * first);
  if (task.env_steps) points += fmt::format(", [{}, {:g}]", *task.env_steps, first / 50);
  set_anew("algorithm.learning_rate", "[" + points + "]");
}

size_t Defaults::fragment_steps() const {
  const Option* option = config_.options().find("algorithm.fragment_steps");
  if (!option) fail("a round cannot be divided without the option algorithm.fragment_steps");
  return *std::get<size_t*>(option->field);
}

size_t Defaults::steps_under_way() const {
  return task.workers * config_.workers.envs * fragment_steps();
}

std::optional<size_t> Defaults::minibatch_for_many_copies(size_t epochs) const {
  if (!task.has_many_copies()) return {};
  const auto steps = static_cast<size_t>(task.env_steps.value_or(INT64_MAX));
  return std::max<size_t>(std::min(steps / 20'000 * epochs, steps_under_way() / 4), 256);
}

void Defaults::divide_round(const UsualRound& usual) {
  // Another program's episodes come as they will, so its fragments are only counted in steps.
  if (!since(3) || config_.env.is_external()) return set("algorithm.fragment_steps", usual.fragment_steps);
  const auto parts = [](size_t whole, size_t part) { return (whole + part - 1) / part; };
  const size_t workers = task.workers;
  const auto steps = static_cast<size_t>(task.env_steps.value_or(0));

  // A long run has rounds to spare, and spends them on keeping many workers busy.
  constexpr size_t long_run = 10'000'000;
  const size_t most_growth = std::max<size_t>(steps / long_run, 1);
  const size_t own_envs = std::min(parts(usual.envs * most_growth, workers), usual.envs);
  set_anew("workers.envs", parts(own_envs, task.batched_copies) * task.batched_copies);
  const size_t envs = workers * config_.workers.envs;

  round_.steps = usual.envs * usual.fragment_steps * std::clamp<size_t>(envs / usual.envs, 1, most_growth);
  if (given("algorithm.fragment_steps")) return;
  round_.shortest = usual.shortest;
  // Few environments make long fragments, but not so long that a short run is over in a few.
  constexpr size_t fewest_rounds = 16;
  round_.longest = task.env_steps ? std::max(steps / fewest_rounds / envs, usual.fragment_steps) : SIZE_MAX;
  set_anew("algorithm.fragment_steps", round_.fragment_steps(envs));
  // Workers keep room for a larger share, in case others are lost.
  constexpr size_t most_stretch = 4;
  round_.longest =
      std::min(round_.fragment_steps(config_.workers.envs), most_stretch * round_.fragment_steps(envs));
}

}  // namespace troupe
