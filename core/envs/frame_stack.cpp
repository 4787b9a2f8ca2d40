#include <cstring>

#include <nlohmann/json.hpp>

#include "core/data/observation_keys.hpp"
#include "core/envs/wrappers.hpp"
#include "core/support/json.hpp"

namespace troupe {
namespace {

class FrameStack final : public Env {
 public:
  FrameStack(std::unique_ptr<Env> inner, Frames frames, size_t action_repeat)
      : inner_(std::move(inner)), frames_(std::move(frames)), action_repeat_(action_repeat) {
    for (const AgentSpec& agent : inner_->spec().agents) {
      newest_.push_back(Array::zeros(agent.observation.dtype(), {agent.observation.size()}));
      const Space& own = agent.observation;
      auto& runs = runs_.emplace_back(frames_.whole > 1 ? std::vector<HistoryRun>{{own.size(), frames_.whole}}
                                                        : history_runs(with_history(own, frames_.by_key)));
      for (HistoryRun& run : runs) run.size *= size_of(own.dtype());
    }
    agents_.resize(newest_.size());
    next_.resize(newest_.size());
  }

  EnvSpec spec() const override {
    EnvSpec spec = inner_->spec();
    for (AgentSpec& agent : spec.agents) {
      agent.observation = frames_.whole > 1 ? agent.observation.stacked(frames_.whole)
                                            : with_history(agent.observation, frames_.by_key);
    }
    return spec;
  }

  void reset(Rng& rng, std::span<Agent> agents) override {
    std::ranges::fill(next_, Next::fill);
    repeated_ = 0;
    inner_->reset(rng, lend(agents));
    collect(agents);
  }

  void step(Rng& rng, std::span<Agent> agents) override {
    if (repeated_ > 0) std::ranges::replace(next_, Next::shift, Next::replace);
    inner_->step(rng, lend(agents));
    // As `VectorEnv` repeats an action.
    const bool is_unchanged = std::ranges::equal(agents, agents_, {}, &Agent::status, &Agent::status);
    repeated_ = is_unchanged ? (repeated_ + 1) % action_repeat_ : 0;
    collect(agents);
  }

  void announce(std::span<const Agent> agents) override { inner_->announce(agents); }
  void reseed() override { inner_->reseed(); }
  bool set(const std::string& name, double value) override { return inner_->set(name, value); }
  void evaluate() override { inner_->evaluate(); }
  void log(Metrics& metrics) override { inner_->log(metrics); }
  Array draw_frame() override { return inner_->draw_frame(); }
  void observe_state(std::span<float> numbers) override { inner_->observe_state(numbers); }
  bool judge_goals(const GoalPairs& pairs) override { return inner_->judge_goals(pairs); }

 private:
  /// What the next frame does to a stack.
  enum class Next : uint8_t { fill, shift, replace };

  /// The caller's agents, with observations that hold one frame.
  std::span<Agent> lend(std::span<const Agent> agents) {
    for (size_t i = 0; i < agents.size(); ++i) {
      agents_[i] = agents[i];
      agents_[i].observe_into(newest_[i]);
    }
    return agents_;
  }

  /// An agent's stack moves on once for each of its turns, and its first frame fills the stack. While
  /// it waits, the last place follows the environment, in case a time limit ends its episode there.
  void collect(std::span<Agent> agents) {
    for (size_t i = 0; i < agents.size(); ++i) {
      Agent& agent = agents[i];
      agent.reward = agents_[i].reward;
      agent.status = agents_[i].status;
      agent.lost_last_observation = agents_[i].lost_last_observation;
      if (agent.lost_last_observation) continue;
      const std::byte* frame = newest_[i].bytes().data();
      std::byte* stack = agent.pixels.empty() ? std::as_writable_bytes(agent.observation).data()
                                              : std::as_writable_bytes(agent.pixels).data();
      for (const auto [bytes, frames] : runs_[i]) {
        const size_t kept = next_[i] == Next::fill ? 0 : (frames - 1) * bytes;
        if (next_[i] == Next::shift) std::memmove(stack, stack + bytes, kept);
        for (size_t at = kept; at < frames * bytes; at += bytes) std::memcpy(stack + at, frame, bytes);
        frame += bytes;
        stack += frames * bytes;
      }
      const bool between_turns = agent.status == Status::waiting && next_[i] != Next::fill;
      next_[i] = agent.status == Status::acting ? Next::shift : between_turns ? Next::replace : Next::fill;
    }
  }

  std::unique_ptr<Env> inner_;
  Frames frames_;
  std::vector<std::vector<HistoryRun>> runs_;  ///< By agent, in bytes.
  size_t action_repeat_;
  size_t repeated_ = 0;  ///< The steps that this action has had.
  std::vector<Array> newest_;
  std::vector<Agent> agents_;
  std::vector<Next> next_;
};

void add_history(const nlohmann::json& table, const std::string& prefix,
                 std::map<std::string, size_t>& frames) {
  for (const auto& item : table.items()) {
    const nlohmann::json& count = item.value();
    if (count.is_object()) {
      add_history(count, prefix + item.key() + ".", frames);
    } else if (count.is_number_integer() && count >= 1 && count <= 256) {
      frames[prefix + item.key()] = count;
    } else {
      fail("{} must be a whole number of frames from 1 to 256", in_quotes(prefix + item.key()));
    }
  }
}

}  // namespace

std::map<std::string, size_t> read_history(const FreeTable& table) {
  std::map<std::string, size_t> frames;
  add_history(parse_json(table.json), "", frames);
  for (const auto& [key, count] : frames) {
    if (const auto inner = frames.lower_bound(key + ".");
        inner != frames.end() && inner->first.starts_with(key + "."))
      fail("{} lies within {}, which has a history already", in_quotes(inner->first), in_quotes(key));
  }
  return frames;
}

std::unique_ptr<Env> stack_frames(std::unique_ptr<Env> env, const Frames& frames, size_t action_repeat) {
  if (frames.whole == 1 && frames.by_key.empty()) return env;
  return std::make_unique<FrameStack>(std::move(env), frames, action_repeat);
}

}  // namespace troupe
