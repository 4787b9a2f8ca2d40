#include "core/config/defaults.hpp"

namespace troupe {

void Defaults::let_rate_fall(double first) {
  std::string points = fmt::format("[0, {:g}]", first);
  if (!ends_before(3'000'000)) points += fmt::format(", [2000000, {:g}]", 0.3 * first);
  if (task.env_steps) points += fmt::format(", [{}, {:g}]", *task.env_steps, first / 50);
  set_anew("algorithm.learning_rate", "[" + points + "]");
}

}  // namespace troupe
