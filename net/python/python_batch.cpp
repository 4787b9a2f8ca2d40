#include "net/python/python_batch.hpp"

#include <bit>
#include <cstring>

#include <nlohmann/json.hpp>

#include "core/envs/spec_json.hpp"
#include "core/envs/trial.hpp"
#include "core/support/json.hpp"

namespace troupe::net {
namespace {

struct Head {
  float reward;
  float status;
  float has_observation;
};

/// In place of the length of a request's notes, which is a multiple of 4.
constexpr uint32_t goals_follow = 1;
constexpr uint32_t frame_wanted = 2;

size_t padded(size_t bytes) {
  return (bytes + 3) / 4 * 4;
}

}  // namespace

PythonBatch::PythonBatch(const Config& config, std::string_view task, Settings settings)
    : settings_(settings),
      process_(config, task, records_.descriptor()),
      start_seconds_(config.workers.timeout_seconds),
      copies_(settings_.count) {}

const EnvSpec& PythonBatch::spec() {
  if (spec_) return *spec_;
  const std::string_view text = as_text(process_.receive(start_seconds_));
  EnvSpec spec = env_spec_from_json(text);
  const nlohmann::json said = parse_json(text);
  spec.steps_together = said.at("steps_together");
  spec.frames_per_second = said.at("frames_per_second");
  metric_names_ = said.at("metrics");
  spec.notes = {said.at("warnings"),       {},
                said.at("own_time_limit"), said.at("process_bytes"),
                said.at("judges_goals"),   said.at("objections"),
                said.at("batched_copies"), said.at("autoreset"),
                said.at("holds")};
  for (const std::string& name : metric_names_) {
    if (name.starts_with("info/")) spec.notes.info_metrics.push_back(name.substr(name.find('/') + 1));
  }
  for (const AgentSpec& agent : spec.agents)
    record_bytes_ += sizeof(Head) + padded(agent.observation.bytes()) + padded(agent.mask_size());
  record_bytes_ += spec.state_size * sizeof(float);
  records_.map(2 * settings_.count * record_bytes_);
  return spec_.emplace(std::move(spec));
}

void PythonBatch::set(size_t copy, const std::string& name, double value) {
  to_set_.emplace_back(copy, name, value);
}

void PythonBatch::reset(size_t copy, Rng& rng, std::span<Agent> agents) {
  Copy& own = copies_[copy];
  const bool seeded = std::exchange(own.needs_seed, false);
  own.renews = !seeded && settings_.renews;
  if (seeded || own.renewal.empty()) {
    // Some libraries take a seed for a signed number of 32 bits.
    order(copy, seeded ? Command::seeded_reset : Command::reset,
          seeded ? static_cast<uint32_t>(rng.next() >> 33) : 0, agents);
    receive();
  } else {
    own.record.swap(own.renewal);
  }
  own.renewal.clear();
  unpack(copy, agents);
}

void PythonBatch::announce(size_t copy, std::span<const Agent> agents) {
  order(copy, copies_[copy].renews ? Command::step_and_renew : Command::step, 0, agents);
  copies_[copy].announced = true;
}

void PythonBatch::step(size_t copy, std::span<Agent> agents) {
  if (!copies_[copy].announced) announce(copy, agents);
  copies_[copy].announced = false;
  if (!ordered_.empty()) receive();
  unpack(copy, agents);
}

void PythonBatch::observe_state(size_t copy, std::span<float> numbers) const {
  if (numbers.size() != spec_.value().state_size) fail("it has another state than it had when the run began");
  if (failure_) return;
  std::ranges::copy(std::span(copies_[copy].record).last(numbers.size_bytes()),
                    std::as_writable_bytes(numbers).begin());
}

Array PythonBatch::draw_frame(size_t copy) {
  const std::array request{frame_wanted, static_cast<uint32_t>(copy)};
  process_.send(std::as_bytes(std::span(request)), settings_.timeout_seconds);
  const std::span<const std::byte> answer = process_.receive(settings_.timeout_seconds);
  std::array<uint32_t, 2> size{};
  std::memcpy(size.data(), answer.data(), std::min(answer.size(), sizeof size));
  const Shape shape{size[0], size[1], 3};
  if (answer.size() != sizeof size + byte_count(DType::u8, shape))
    fail("the bridge's frame has the wrong length");
  Array frame(DType::u8, shape);
  std::ranges::copy(answer.subspan(sizeof size), frame.edit_bytes().begin());
  return frame;
}

bool PythonBatch::judge_goals(const GoalPairs& pairs) {
  if (!spec().notes.judges_goals || pairs.size() == 0) return spec().notes.judges_goals;
  if (!to_set_.empty()) receive();
  std::vector<float> request{std::bit_cast<float>(goals_follow)};
  for (const auto goals : {pairs.all_achieved, pairs.all_desired})
    request.insert(request.end(), goals.begin(), goals.end());
  process_.send(std::as_bytes(std::span(request)), settings_.timeout_seconds);
  const std::span<const std::byte> answer = process_.receive(settings_.timeout_seconds);
  if (answer.size() != pairs.rewards.size_bytes() + pairs.size())
    fail("the bridge's answer has the wrong length");
  std::memcpy(pairs.rewards.data(), answer.data(), pairs.rewards.size_bytes());
  std::memcpy(pairs.terminated.data(), answer.last(pairs.size()).data(), pairs.size());
  return true;
}

void PythonBatch::order(size_t copy, Command command, uint32_t seed, std::span<const Agent> agents) {
  if (agents.size() != spec().agents.size()) fail("it has other agents than it had when the run began");
  ordered_.push_back(copy);
  orders_.insert(orders_.end(), {static_cast<uint32_t>(copy), static_cast<uint32_t>(command), seed});
  for (const Agent& agent : agents) {
    for (const float number : agent.action) orders_.push_back(std::bit_cast<uint32_t>(number));
  }
}

void PythonBatch::send() {
  if ((ordered_.empty() && to_set_.empty()) || std::exchange(sent_, true)) return;
  if (evaluating_ || !to_set_.empty()) {
    std::string notes = json_text(nlohmann::json{{"set", std::exchange(to_set_, {})},
                                                 {"evaluating", std::exchange(evaluating_, false)}});
    notes.resize(padded(notes.size()), ' ');
    orders_[0] = static_cast<uint32_t>(notes.size());
    std::memcpy(&*orders_.insert(orders_.begin() + 1, notes.size() / 4, 0), notes.data(), notes.size());
  }
  process_.send(std::as_bytes(std::span(orders_)), settings_.timeout_seconds);
  orders_ = {0};
}

void PythonBatch::receive() {
  send();
  sent_ = false;
  std::span<const std::byte> answer;
  try {
    answer = process_.receive(settings_.timeout_seconds);
  } catch (const PythonError& error) {
    if (std::ranges::find(ordered_, error.copy) == ordered_.end()) throw;
    // It is kept for the copy that raised it, so that the right one is named.
    failure_.emplace(error);
    return ordered_.clear();
  }
  const auto take = [&](size_t bytes) {
    if (answer.size() < bytes) fail("the bridge's answer is too short");
    return std::exchange(answer, answer.subspan(bytes)).first(bytes);
  };
  for (const std::string& name : metric_names_) {
    std::array<double, 2> sum_and_count{};
    std::memcpy(sum_and_count.data(), take(sizeof sum_and_count).data(), sizeof sum_and_count);
    if (const auto [sum, count] = sum_and_count; count > 0) metrics_.mean(name, sum / count, count);
  }
  uint32_t records = 0;
  std::memcpy(&records, take(sizeof records).data(), sizeof records);
  if (!answer.empty()) metrics_.max(std::string(Trial::shared_prefix) + std::string(as_text(answer)), 1);
  answer = records_.bytes().first(std::min(records * record_bytes_, records_.bytes().size()));
  for (const size_t copy : ordered_) {
    const auto record = take(record_bytes_);
    copies_[copy].record.assign(record.begin(), record.end());
    if (answer.empty() || answer[0] == std::byte{0}) continue;
    const auto renewal = take(record_bytes_);
    copies_[copy].renewal.assign(renewal.begin(), renewal.end());
  }
  ordered_.clear();
}

void PythonBatch::unpack(size_t copy, std::span<Agent> agents) const {
  if (failure_ && failure_->copy == copy) throw Error(failure_->what());
  if (failure_) return;
  const std::byte* at = copies_[copy].record.data() + 4;
  for (size_t i = 0; i < agents.size(); ++i) {
    Agent& agent = agents[i];
    const auto observation = agent.pixels.empty() ? std::as_writable_bytes(agent.observation)
                                                  : std::as_writable_bytes(agent.pixels);
    if (observation.size() != spec_->agents[i].observation.bytes() ||
        agent.mask.size() != spec_->agents[i].mask_size())
      fail("it has other spaces than it had when the run began");
    Head head{};
    std::memcpy(&head, at, sizeof head);
    agent.reward = head.reward;
    agent.status = static_cast<Status>(head.status);
    at += sizeof head;
    if (head.has_observation != 0) {
      std::copy_n(at, observation.size(), observation.data());
      std::copy_n(at + padded(observation.size()), agent.mask.size(),
                  std::as_writable_bytes(agent.mask).data());
    }
    at += padded(observation.size()) + padded(agent.mask.size());
  }
}

}  // namespace troupe::net
