#include "core/run/evaluation_spec.hpp"

#include "core/checkpoint/same_spaces.hpp"

namespace troupe {

std::shared_ptr<const RunSpec> evaluation_spec(const RunSpec& spec) {
  const Config& config = spec.config();
  if (!config.evaluation.enabled || config.evaluation.env.json == "{}") return nullptr;
  auto other = RunSpec::resolve(config.with_evaluation_env());
  try {
    if (other->config().env.is_external()) fail("Troupe does not step it");
    if (!std::ranges::equal(other->env.agents, spec.env.agents, {}, &AgentSpec::name, &AgentSpec::name))
      fail("it has other agents");
    for (size_t i = 0; i < spec.env.agents.size(); ++i) {
      const AgentSpec &own = other->env.agents[i], &trained = spec.env.agents[i];
      if (own.observation.describe() != trained.observation.describe() ||
          own.action.describe() != trained.action.describe()) {
        fail("it observes {} and acts in {}, and the policy {} and {}", own.observation.describe(),
             own.action.describe(), trained.observation.describe(), trained.action.describe());
      }
      check_same_meanings(own, trained);
    }
  } catch (const Error& error) {
    config.refuse("evaluation.env", "the policies cannot be evaluated in evaluation.env: {}", error.what());
  }
  return other;
}

}  // namespace troupe
