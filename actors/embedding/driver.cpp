#include <unordered_map>

#include <troupe/driver.hpp>

#include "actors/embedding/handover.hpp"
#include "actors/embedding/steering.hpp"
#include "core/checkpoint/saved_run.hpp"
#include "core/rollout/served_sampler.hpp"
#include "core/run/first_weights.hpp"

namespace troupe {
namespace {

constexpr size_t most_episodes_when_acting = 1'000'000;

void ignore(Severity /*severity*/, const std::string& /*text*/) {}

bool have_same_kinds(const RunSpec& one, const RunSpec& other) {
  return std::ranges::equal(one.env.agents, other.env.agents, [](const AgentSpec& a, const AgentSpec& b) {
    return a.name == b.name && a.observation == b.observation && a.action == b.action && a.masked == b.masked;
  });
}

const std::shared_ptr<Handover>& handover_of(const Steering& steering) {
  if (!steering.handover()) steering.spec()->config().refuse("env.id", "a Driver needs env.id = \"host\"");
  if (!steering.has_workers()) fail<UsageError>("a Driver needs a node that has the role \"worker\"");
  return steering.handover();
}

}  // namespace

class Driver::State {
 public:
  State(const SavedRun& run, Actions usual) : spec_(run.spec), weights_(run.weights), usual_(usual) {
    // Servers that load one run must not all explore alike.
    const auto now = std::chrono::system_clock::now().time_since_epoch().count();
    sampler_ = std::make_unique<ServedSampler>(*spec_, WorkerId{0, 0, now}, most_episodes_when_acting,
                                               ServedSampler::Use::acting);
    sampler_->begin({}, weights_);
  }

  State(std::shared_ptr<Handover> handover, const Handover::Supply& supply) : spec_(supply.spec) {
    join(std::move(handover));
    take(supply);
  }

  State(const State&) = delete;

  ~State() {
    try {
      for (const auto& [entity, open] : open_) sampler().abandon(open.lane);
      leave();
    } catch (const std::exception&) {
      // A callback of the host's has failed, and a destructor has nobody to tell.
      if (handover_) handover_->remove_driver(number_);
    }
  }

  const RunSpec& spec() const { return *spec_; }
  const Weights& weights() const { return weights_; }
  int64_t dropped() const { return handover_ ? handover_->dropped_steps() : 0; }
  size_t queued() const { return handover_ ? handover_->queued() : 0; }

  void join(std::shared_ptr<Handover> handover) {
    if (handover == handover_) return;
    leave();
    handover_ = std::move(handover);
    number_ = handover_->add_driver();
    serial_ = 0;
    signature_.clear();
  }

  void load(const fs::path& run) {
    if (handover_) fail<UsageError>("this driver takes its weights from a trainer; load them into that");
    if (fs::is_regular_file(run)) return load_export(run);
    const SavedRun saved = open_saved_run(run, {}, ignore, SavedRun::Use::policies);
    if (!have_same_kinds(*saved.spec, *spec_) ||
        ServedSampler::signature(*saved.spec) != ServedSampler::signature(*spec_))
      fail<UsageError>("{} has other spaces, another algorithm or another model than this driver",
                       run.string());
    sampler().follow(*saved.spec);
    spec_ = saved.spec;
    sampler().load(weights_ = saved.weights);
  }

  size_t kind_named(std::string_view name) const {
    const auto& agents = spec_->env.agents;
    const auto found = std::ranges::find(agents, name, &AgentSpec::name);
    if (found != agents.end()) return static_cast<size_t>(found - agents.begin());
    std::vector<std::string> names(agents.size());
    std::ranges::transform(agents, names.begin(), &AgentSpec::name);
    fail("there is no kind {}; the kinds are {}", in_quotes(name), quoted_list(names));
  }

  /// Without a kind, it goes on with any episode that is open.
  void observe(Entity entity, std::optional<size_t> kind, const Observation& observation, float reward,
               Status status) {
    auto found = open_.find(entity);
    const bool is_open = found != open_.end();
    if (is_open && found->second.waiting) fail("entity {} is still waiting for an action", entity);
    if (is_open && kind) fail("entity {} has an episode open; end it, or remove the entity", entity);
    if (status != Status::acting && status != Status::terminated && status != Status::truncated)
      fail("entity {} must be acting, terminated or truncated", entity);
    if (!is_open && status != Status::acting) fail("entity {} has no episode to end", entity);
    if (!is_open && !kind && spec_->env.agents.size() > 1)
      fail("entity {} has no episode; there are several kinds, so begin one with its kind", entity);
    const size_t own = is_open ? found->second.kind : kind.value_or(0);
    const AgentSpec& agent = sampler().agent(own);
    if (observation.bytes.size() != agent.observation.bytes() || observation.mask.size() != agent.mask_size())
      fail("entity {}: an observation must have {} bytes, and a mask {}", entity, agent.observation.bytes(),
           agent.mask_size());
    ServedSampler::Event event{0, status, reward, observation.bytes.data(), observation.mask.data()};
    if (const std::string objection = sampler().objection(event, own); !objection.empty())
      fail("entity {}: {}", entity, objection);
    if (status != Status::acting) {
      event.lane = open_.extract(found).mapped().lane;
      return sampler().handle({&event, 1});
    }
    if (!is_open) {
      if (!sampler().has_room(1, 0))
        fail("entity {}: more episodes would be open than env.max_episodes allows", entity);
      found = open_.emplace(entity, Open{sampler().open(own), own}).first;
    }
    found->second.waiting = true;
    questions_.push_back({entity, reward, rows_.size()});
    for (const auto bytes : {observation.bytes, std::as_bytes(observation.mask)})
      rows_.insert(rows_.end(), bytes.begin(), bytes.end());
  }

  void choose(Entity entity, Actions actions) {
    const auto found = open_.find(entity);
    if (found == open_.end()) fail("entity {} has no episode", entity);
    found->second.actions = actions;
  }

  std::span<const Action> act() {
    if (handover_ && handover_->serial() != serial_) {
      if (const auto supply = handover_->supply()) take(*supply);
    }
    events_.clear();
    size_t numbers = 0;
    for (const auto& [entity, reward, start] : questions_) {
      Open& open = open_.at(entity);
      open.waiting = false;
      sampler().set_greedy(open.lane, open.actions.value_or(usual_) == Actions::greedy);
      const AgentSpec& agent = sampler().agent(open.kind);
      const std::byte* row = &rows_[start];
      events_.push_back({open.lane, Status::acting, reward, row,
                         reinterpret_cast<const uint8_t*>(row + agent.observation.bytes())});
      numbers += agent.action.size();
    }
    sampler().handle(events_);

    values_.resize(numbers);
    actions_.clear();
    for (float* next = values_.data(); const ServedSampler::Event& event : events_) {
      const std::span<const float> action = sampler().action(event.lane);
      actions_.push_back({questions_[actions_.size()].entity, {next, action.size()}});
      next = std::ranges::copy(action, next).out;
    }
    questions_.clear();
    rows_.clear();
    if (sampler().full() || since_flush_.seconds() >= flush_seconds_) flush(/*may_wait=*/true);
    return actions_;
  }

  void remove(Entity entity) {
    const auto removed = open_.extract(entity);
    if (!removed) return;
    sampler().abandon(removed.mapped().lane);
    if (!removed.mapped().waiting) return;
    std::erase_if(questions_, [&](const Question& question) { return question.entity == entity; });
    if (questions_.empty()) rows_.clear();
  }

  void flush(bool may_wait) {
    Fragment fragment = sampler().finish();
    if (!signature_.empty()) handover_->give(std::move(fragment), signature_, may_wait);
    since_flush_.lap();
  }

 private:
  struct Open {
    size_t lane = 0;
    size_t kind = 0;
    bool waiting = false;
    std::optional<Actions> actions = {};
  };

  struct Question {
    Entity entity = 0;
    float reward = 0;
    size_t start = 0;  ///< Of its observation and mask, in `rows_`.
  };

  ServedSampler& sampler() { return *sampler_; }

  void load_export(const fs::path& file) {
    const std::vector<Batch> loaded = load_export_over(*spec_, file, weights_);
    for (size_t p = 0; p < loaded.size(); ++p) {
      if (!loaded[p].empty()) weights_.policies[p] = loaded[p];
    }
    sampler().load(weights_);
  }

  void take(const Handover::Supply& supply) {
    if (supply.spec != spec_ || signature_.empty()) follow(supply);
    serial_ = supply.serial;
    sampler().load(weights_ = supply.weights);
  }

  void follow(const Handover::Supply& supply) {
    if (!have_same_kinds(*supply.spec, *spec_))
      fail("the run in this driver's folder now has other kinds or spaces; make a new Driver");
    const std::string signature = ServedSampler::signature(*supply.spec);
    if (signature == signature_) {
      sampler().follow(*supply.spec);
    } else {
      if (sampler_) flush(false);
      // No two drivers of a run have one index, and the clock keeps a resumed run from repeating random
      // streams.
      const size_t index = supply.worker + number_ * 64 * supply.spec->config().total_workers();
      const std::unique_ptr<ServedSampler> earlier = std::move(sampler_);
      sampler_ = std::make_unique<ServedSampler>(
          *supply.spec,
          WorkerId{index, supply.weights.version.generation,
                   supply.weights.clock.env_steps + (handover_->drivers_made() << 40)},
          std::max(supply.settings.most_episodes, open_.size()));
      for (auto& [entity, open] : open_) open.lane = sampler().take_over(open.kind, *earlier, open.lane);
      since_flush_.lap();
    }
    spec_ = supply.spec;
    signature_ = signature;
    flush_seconds_ = supply.settings.flush_seconds;
    usual_ = Actions::exploring;
  }

  void leave() {
    if (!handover_) return;
    flush(false);
    handover_->remove_driver(number_);
  }

  std::shared_ptr<const RunSpec> spec_;
  Weights weights_;
  std::unique_ptr<ServedSampler> sampler_;
  Actions usual_ = Actions::exploring;

  std::shared_ptr<Handover> handover_;
  size_t number_ = 0;
  uint64_t serial_ = 0;
  std::string signature_;  ///< Empty until it samples for the handover's run.
  double flush_seconds_ = infinity;
  Stopwatch since_flush_;

  std::unordered_map<Entity, Open> open_;
  std::vector<Question> questions_;
  std::vector<std::byte> rows_;
  std::vector<ServedSampler::Event> events_;
  std::vector<float> values_;
  std::vector<Action> actions_;
};

Driver::Driver(Trainer& trainer) {
  const std::shared_ptr<Handover>& handover = handover_of(trainer.runtime_->steering());
  while (!state_) {
    if (const auto supply = handover->supply(0.01)) {
      state_ = std::make_unique<State>(handover, *supply);
    } else if (const auto result = trainer.wait_for(0)) {
      fail("the run ended before it had weights: {}",
           result->error.empty() ? "stopped by " + result->stopped_by : result->error);
    }
  }
}

Driver::Driver(const fs::path& run, Actions usual)
    : state_(std::make_unique<State>(open_saved_run(run, {}, ignore, SavedRun::Use::policies), usual)) {}

Driver::~Driver() = default;

void Driver::join(Trainer& trainer) {
  const std::shared_ptr<Handover>& handover = handover_of(trainer.runtime_->steering());
  if (!have_same_kinds(*trainer.spec(), state_->spec()))
    fail<UsageError>("the trainer has other kinds or spaces than this driver");
  state_->join(handover);
}

void Driver::load_weights(const fs::path& run) {
  state_->load(run);
}

void Driver::begin(Entity entity, std::string_view kind, const Observation& first) {
  state_->observe(entity, state_->kind_named(kind), first, 0, Status::acting);
}

void Driver::observe(Entity entity, const Observation& observation, float reward, Status status) {
  state_->observe(entity, std::nullopt, observation, reward, status);
}

void Driver::choose(Entity entity, Actions actions) {
  state_->choose(entity, actions);
}

std::span<const Driver::Action> Driver::act() {
  return state_->act();
}

void Driver::remove(Entity entity) {
  state_->remove(entity);
}

void Driver::flush() {
  state_->flush(false);
}

size_t Driver::queued() const {
  return state_->queued();
}

int64_t Driver::dropped() const {
  return state_->dropped();
}

int64_t Driver::updates() const {
  return state_->weights().clock.updates;
}

}  // namespace troupe
