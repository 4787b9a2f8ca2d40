#include "core/algorithm/policy.hpp"

#include <cmath>

namespace troupe {

std::pair<size_t, size_t> exploration_rank(size_t worker, size_t listed) {
  if (worker < listed) return {worker, listed};
  // Steps of the golden ratio spread evenly, however many are taken. The count is prime, so none repeats.
  constexpr size_t places = 1'000'003, step = 618'036;
  return {(worker - listed + 1) % places * step % places, places};
}

Policy::Policy(const PolicyContext& context, Observations observations)
    : spec_(context.spec),
      explore_(context.explore),
      observations_(observations),
      encoder_(spec_.agent.observation) {}

Decisions Policy::make_decisions(size_t rows) const {
  const AgentSpec& agent = spec_.agent;
  Decisions decisions;
  decisions.observations.resize(rows * agent.observation.stored_bytes());
  decisions.masks.resize(rows * agent.mask_size(), 1);
  decisions.streams.resize(rows);
  decisions.states.resize(rows * spec_.model.trunk().state_size());
  decisions.next_states.resize(decisions.states.size());
  decisions.actions.resize(rows * agent.action.size());
  decisions.env_actions.resize(rows * agent.action.size());
  decisions.extras.resize(rows * extra_columns().size());
  return decisions;
}

void Policy::load(const Batch& weights, const Clock& clock) {
  clock_ = clock;
  if (const Batch filter = weights.section("filter"); !filter.empty()) encoder_.set_filter(Moments(filter));
  const Array* unit = weights.find("reward_unit");
  reward_unit_ = unit ? unit->value<double>() : 1;
  const Array& parameters = weights["parameters"];
  if (parameters.row(0) == parameters_.row(0)) return;
  if (parameters.rows() != spec_.model.acting_size() && parameters.rows() != spec_.model.size()) {
    fail("the policy {} was sent {} weights and needs {}", in_quotes(spec_.name), parameters.rows(),
         spec_.model.acting_size());
  }
  parameters_ = parameters;
  load_parameters(parameters.view<float>());
}

void Policy::act(Decisions& decisions) {
  choose(encode(decisions), decisions);
  const Space& space = spec_.agent.action;
  for (size_t row = 0, at = 0; row < decisions.rows; ++row) {
    for (size_t i = 0; i < space.low().size(); ++i, ++at) {
      if (!std::isfinite(decisions.actions[at])) {
        fail("the policy {} gave an action that is not finite", in_quotes(spec_.name));
      }
      decisions.env_actions[at] = space.from_model(i, decisions.actions[at]);
    }
  }
}

Batch Policy::explain(Decisions& decisions) {
  Batch explanation = explain_inputs(encode(decisions), decisions);
  for (auto& [name, array] : explanation.columns()) {
    if (name != "q" && name != "value") continue;
    for (float& value : array.edit<float>()) value = static_cast<float>(value * reward_unit_);
  }
  return explanation;
}

std::span<const float> Policy::whole_parameters() const {
  if (parameters_.rows() != spec_.model.size())
    fail("the policy {} has only its acting weights", in_quotes(spec_.name));
  return parameters_.view<float>();
}

const float* Policy::encode(const Decisions& decisions) {
  if (observations_ == Observations::raw) return nullptr;
  if (inputs_.size() < decisions.rows * encoder_.width())
    inputs_.resize(decisions.streams.size() * encoder_.width());
  encoder_.encode(decisions.observations.data(), decisions.rows, inputs_.data());
  return inputs_.data();
}

}  // namespace troupe
