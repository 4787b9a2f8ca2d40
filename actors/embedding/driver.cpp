#include <unordered_map>

#include <troupe/trainer.hpp>

#include "actors/embedding/host_env.hpp"
#include "core/rollout/served_sampler.hpp"

namespace troupe {
namespace {

const HostAdapter& adapter_of(const RunSpec& spec) {
  const auto* adapter = dynamic_cast<const HostAdapter*>(spec.config().env.factory.get());
  if (!adapter) spec.config().refuse("env.id", "a Driver needs env.id = \"host\"");
  return *adapter;
}

Weights first_weights(Trainer& trainer, Handover& handover) {
  while (true) {
    if (auto weights = handover.weights(0.01)) return *weights;
    if (const auto result = trainer.wait_for(0))
      fail("the run ended before it had weights: {}",
           result->error.empty() ? "stopped by " + result->stopped_by : result->error);
  }
}

}  // namespace

struct Driver::State {
  struct Open {
    size_t lane = 0;
    bool waiting = false;
  };

  struct Question {
    Entity entity = 0;
    float reward = 0;
  };

  State(Trainer& trainer, const HostAdapter& adapter, const Weights& weights)
      : spec(trainer.spec()),
        agent(spec->policies.at(0).agent),
        handover(adapter.handover()),
        mask_bytes(agent.mask_size()),
        // The clock keeps a resumed run from repeating the random streams of the last.
        sampler(*spec, {handover.next_driver(), weights.version.generation, weights.clock.env_steps},
                adapter.most_episodes()) {
    sampler.begin({}, weights);
  }

  size_t row_bytes() const { return agent.observation.bytes() + mask_bytes; }

  std::shared_ptr<const RunSpec> spec;
  const AgentSpec& agent;
  Handover& handover;
  size_t mask_bytes;
  ServedSampler sampler;
  std::unordered_map<Entity, Open> open;
  std::vector<Question> questions;
  std::vector<std::byte> rows;  ///< Each question's observation and mask.
  std::vector<ServedSampler::Event> events;
  std::vector<float> values;
  std::vector<Action> actions;
};

Driver::Driver(Trainer& trainer) {
  const HostAdapter& adapter = adapter_of(*trainer.spec());
  state_ = std::make_unique<State>(trainer, adapter, first_weights(trainer, adapter.handover()));
}

Driver::~Driver() = default;

void Driver::observe(Entity entity, const Observation& observation, float reward, Status status) {
  State& state = *state_;
  if (observation.bytes.size() != state.agent.observation.bytes() ||
      observation.mask.size() != state.mask_bytes)
    fail("entity {}: an observation must have {} bytes, and a mask {}", entity,
         state.agent.observation.bytes(), state.mask_bytes);
  ServedSampler::Event event{0, status, reward, observation.bytes.data(), observation.mask.data()};
  if (const std::string objection = state.sampler.objection(event); !objection.empty())
    fail("entity {}: {}", entity, objection);
  auto found = state.open.find(entity);
  if (found != state.open.end() && found->second.waiting)
    fail("entity {} is still waiting for an action", entity);
  if (status != Status::acting) {
    if (status != Status::terminated && status != Status::truncated)
      fail("entity {} must be acting, terminated or truncated", entity);
    if (found == state.open.end()) fail("entity {} has no episode to end", entity);
    event.lane = state.open.extract(found).mapped().lane;
    return state.sampler.handle({&event, 1});
  }
  if (found == state.open.end()) {
    if (!state.sampler.has_room(1, 0))
      fail("entity {}: more episodes would be open than env.max_episodes allows", entity);
    found = state.open.emplace(entity, State::Open{state.sampler.open()}).first;
  }
  found->second.waiting = true;
  state.questions.push_back({entity, reward});
  for (const auto bytes : {observation.bytes, std::as_bytes(observation.mask)})
    state.rows.insert(state.rows.end(), bytes.begin(), bytes.end());
}

std::span<const Driver::Action> Driver::act() {
  State& state = *state_;
  state.events.clear();
  const std::byte* row = state.rows.data();
  for (const auto& [entity, reward] : state.questions) {
    State::Open& open = state.open.at(entity);
    open.waiting = false;
    state.events.push_back({open.lane, Status::acting, reward, row,
                            reinterpret_cast<const uint8_t*>(row + state.agent.observation.bytes())});
    row += state.row_bytes();
  }
  state.sampler.handle(state.events);

  const size_t size = state.agent.action.size();
  state.values.resize(state.events.size() * size);
  state.actions.clear();
  for (size_t i = 0; i < state.events.size(); ++i) {
    std::ranges::copy(state.sampler.action(state.events[i].lane), &state.values[i * size]);
    state.actions.push_back({state.questions[i].entity, {&state.values[i * size], size}});
  }
  state.questions.clear();
  state.rows.clear();
  if (state.sampler.full()) {
    state.handover.give(state.sampler.finish());
    if (auto newest = state.handover.weights()) state.sampler.begin({}, *newest);
  }
  return state.actions;
}

size_t Driver::queued() const {
  return state_->handover.queued();
}

void Driver::remove(Entity entity) {
  State& state = *state_;
  const auto removed = state.open.extract(entity);
  if (!removed) return;
  state.sampler.abandon(removed.mapped().lane);
  if (!removed.mapped().waiting) return;
  const auto question = std::ranges::find(state.questions, entity, &State::Question::entity);
  const auto row =
      state.rows.begin() + (question - state.questions.begin()) * static_cast<ptrdiff_t>(state.row_bytes());
  state.rows.erase(row, row + static_cast<ptrdiff_t>(state.row_bytes()));
  state.questions.erase(question);
}

}  // namespace troupe
