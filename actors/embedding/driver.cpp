#include "actors/embedding/driver.hpp"

#include <unordered_map>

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

struct Driver::Seat {
  struct Open {
    size_t lane = 0;
    bool waiting = false;
  };

  struct Question {
    Entity entity = 0;
    float reward = 0;
  };

  Seat(Trainer& trainer, const HostAdapter& adapter, const Weights& weights)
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
  seat_ = std::make_unique<Seat>(trainer, adapter, first_weights(trainer, adapter.handover()));
}

Driver::~Driver() = default;

void Driver::observe(Entity entity, const Observation& observation, float reward, Status status) {
  Seat& seat = *seat_;
  if (observation.bytes.size() != seat.agent.observation.bytes() ||
      observation.mask.size() != seat.mask_bytes)
    fail("entity {}: an observation must have {} bytes, and a mask {}", entity,
         seat.agent.observation.bytes(), seat.mask_bytes);
  ServedSampler::Event event{0, status, reward, observation.bytes.data(), observation.mask.data()};
  if (const std::string objection = seat.sampler.objection(event); !objection.empty())
    fail("entity {}: {}", entity, objection);
  auto found = seat.open.find(entity);
  if (found != seat.open.end() && found->second.waiting)
    fail("entity {} is still waiting for an action", entity);
  if (status != Status::acting) {
    if (status != Status::terminated && status != Status::truncated)
      fail("entity {} must be acting, terminated or truncated", entity);
    if (found == seat.open.end()) fail("entity {} has no episode to end", entity);
    event.lane = seat.open.extract(found).mapped().lane;
    return seat.sampler.handle({&event, 1});
  }
  if (found == seat.open.end()) {
    if (!seat.sampler.has_room(1, 0))
      fail("entity {}: more episodes would be open than env.max_episodes allows", entity);
    found = seat.open.emplace(entity, Seat::Open{seat.sampler.open()}).first;
  }
  found->second.waiting = true;
  seat.questions.push_back({entity, reward});
  for (const auto bytes : {observation.bytes, std::as_bytes(observation.mask)})
    seat.rows.insert(seat.rows.end(), bytes.begin(), bytes.end());
}

std::span<const Driver::Action> Driver::act() {
  Seat& seat = *seat_;
  seat.events.clear();
  const std::byte* row = seat.rows.data();
  for (const auto& [entity, reward] : seat.questions) {
    Seat::Open& open = seat.open.at(entity);
    open.waiting = false;
    seat.events.push_back({open.lane, Status::acting, reward, row,
                           reinterpret_cast<const uint8_t*>(row + seat.agent.observation.bytes())});
    row += seat.row_bytes();
  }
  seat.sampler.handle(seat.events);

  const size_t size = seat.agent.action.size();
  seat.values.resize(seat.events.size() * size);
  seat.actions.clear();
  for (size_t i = 0; i < seat.events.size(); ++i) {
    std::ranges::copy(seat.sampler.action(seat.events[i].lane), &seat.values[i * size]);
    seat.actions.push_back({seat.questions[i].entity, {&seat.values[i * size], size}});
  }
  seat.questions.clear();
  seat.rows.clear();
  if (seat.sampler.full()) {
    seat.handover.give(seat.sampler.finish());
    if (auto newest = seat.handover.weights()) seat.sampler.begin({}, *newest);
  }
  return seat.actions;
}

size_t Driver::queued() const {
  return seat_->handover.queued();
}

void Driver::remove(Entity entity) {
  Seat& seat = *seat_;
  const auto removed = seat.open.extract(entity);
  if (!removed) return;
  seat.sampler.abandon(removed.mapped().lane);
  if (!removed.mapped().waiting) return;
  const auto question = std::ranges::find(seat.questions, entity, &Seat::Question::entity);
  const auto row =
      seat.rows.begin() + (question - seat.questions.begin()) * static_cast<ptrdiff_t>(seat.row_bytes());
  seat.rows.erase(row, row + static_cast<ptrdiff_t>(seat.row_bytes()));
  seat.questions.erase(question);
}

}  // namespace troupe
