#include <deque>

#include <troupe/env.hpp>

namespace troupe {
namespace {

/// A `BatchEnv` with the memory that it writes into.
class SharedBatch {
 public:
  SharedBatch(std::unique_ptr<BatchEnv> env, size_t count)
      : env_(std::move(env)), spec_(env_->spec()), copies_(count) {
    due_.reserve(count);
    for (Own& own : copies_) {
      for (const AgentSpec& described : spec_.agents) {
        Memory& memory = own.memory.emplace_back(
            Memory{Array::zeros(described.observation.dtype(), {described.observation.size()}),
                   std::vector<uint8_t>(described.mask_size(), 1)});
        Agent& agent = own.agents.emplace_back();
        agent.observe_into(memory.observation);
        agent.mask = memory.mask;
      }
    }
  }

  BatchEnv& env() { return *env_; }
  const EnvSpec& spec() const { return spec_; }

  void reset(size_t index, Rng& rng, std::span<Agent> agents) {
    copies_[index].rng = &rng;
    env_->reset(lend(index, agents));
    collect(index, agents);
  }

  void announce(size_t index, std::span<const Agent> agents) {
    due_.push_back(lend(index, agents));
    copies_[index].announced = true;
  }

  void step(size_t index, std::span<Agent> agents) {
    if (!copies_[index].announced) announce(index, agents);
    copies_[index].announced = false;
    if (!due_.empty()) env_->step(due_);
    due_.clear();
    collect(index, agents);
  }

 private:
  struct Memory {
    Array observation;
    std::vector<uint8_t> mask;
  };

  struct Own {
    std::deque<Memory> memory;
    std::vector<Agent> agents;
    Rng* rng = nullptr;
    bool announced = false;
  };

  BatchEnv::Copy lend(size_t index, std::span<const Agent> agents) {
    Own& own = copies_[index];
    for (size_t i = 0; i < agents.size(); ++i) {
      own.agents[i].action = agents[i].action;
      own.agents[i].reward = agents[i].reward;
      own.agents[i].status = agents[i].status;
      own.agents[i].lost_last_observation = false;
    }
    return {index, *own.rng, own.agents};
  }

  void collect(size_t index, std::span<Agent> agents) const {
    for (size_t i = 0; i < agents.size(); ++i) {
      const Agent& own = copies_[index].agents[i];
      std::ranges::copy(own.observation, agents[i].observation.begin());
      std::ranges::copy(own.pixels, agents[i].pixels.begin());
      std::ranges::copy(own.mask, agents[i].mask.begin());
      agents[i].reward = own.reward;
      agents[i].status = own.status;
      agents[i].lost_last_observation = own.lost_last_observation;
    }
  }

  std::unique_ptr<BatchEnv> env_;
  EnvSpec spec_;
  std::vector<Own> copies_;
  std::vector<BatchEnv::Copy> due_;
};

class OneOfBatch final : public Env {
 public:
  OneOfBatch(std::shared_ptr<SharedBatch> all, size_t index) : all_(std::move(all)), index_(index) {}

  EnvSpec spec() const override { return all_->spec(); }
  void reset(Rng& rng, std::span<Agent> agents) override { all_->reset(index_, rng, agents); }
  void announce(std::span<const Agent> agents) override { all_->announce(index_, agents); }
  void step(Rng& /*rng*/, std::span<Agent> agents) override { all_->step(index_, agents); }
  bool set(const std::string& name, double value) override { return all_->env().set(index_, name, value); }
  void log(Metrics& metrics) override {
    if (index_ == 0) all_->env().log(metrics);
  }
  Array draw_frame() override { return all_->env().draw_frame(index_); }
  void observe_state(std::span<float> numbers) override { all_->env().observe_state(index_, numbers); }
  bool judge_goals(const GoalPairs& pairs) override { return all_->env().judge_goals(pairs); }

 private:
  std::shared_ptr<SharedBatch> all_;
  size_t index_;
};

}  // namespace

EnvMaker detail::copies_of(std::unique_ptr<BatchEnv> batch, size_t count) {
  return [all = std::make_shared<SharedBatch>(std::move(batch), count), made = std::make_shared<size_t>(0)] {
    return std::make_unique<OneOfBatch>(all, (*made)++);
  };
}

}  // namespace troupe
