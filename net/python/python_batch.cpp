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

/// A record's first byte.
enum class Renewal : uint8_t { none, begun, later };

/// An order's copy, command and seed.
constexpr size_t order_words = 3;

/// A request's first word.
constexpr uint32_t orders_given = 0;
constexpr uint32_t goals_follow = 1;
constexpr uint32_t frame_wanted = 2;
constexpr uint32_t log_wanted = 3;
constexpr uint32_t task_follows = 4;

/// A simulator for robots may compile its kernels for minutes.
constexpr double usual_start_seconds = 1800;

size_t padded(size_t bytes) {
  return (bytes + 3) / 4 * 4;
}

}  // namespace

PythonBatch::PythonBatch(const Config& config, std::string_view task, Settings settings)
    : settings_(settings),
      process_(config, task, memory_.descriptor()),
      start_seconds_(config.given("workers.timeout_seconds") ? config.workers.timeout_seconds
                                                             : usual_start_seconds),
      copies_(settings_.count) {}

void PythonBatch::start_again(std::string_view task, Settings settings) {
  std::vector<std::byte> request(sizeof task_follows + task.size());
  std::memcpy(request.data(), &task_follows, sizeof task_follows);
  std::memcpy(&request[sizeof task_follows], task.data(), task.size());
  process_.send(request, start_seconds_);
  settings_ = settings;
  spec_.reset();
  copies_.assign(settings.count, {});
  to_set_.clear();
  metrics_ = {};
  round_ = 1;
  evaluating_ = false;
}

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
  record_bytes_ = 4;
  info_bytes_ = said.at("info_columns").get<size_t>() * sizeof(float);
  action_bytes_ = 0;
  for (const AgentSpec& agent : spec.agents) {
    record_bytes_ +=
        sizeof(Head) + padded(agent.observation.bytes()) + padded(agent.mask_size()) + info_bytes_;
    action_bytes_ += agent.action.size() * sizeof(float);
  }
  record_bytes_ += spec.state_size * sizeof(float);
  const size_t all_records = 2 * settings_.count * record_bytes_;
  memory_.map(all_records + settings_.count * (order_words * sizeof(uint32_t) + action_bytes_));
  orders_ = &memory_.bytes()[all_records];
  return spec_.emplace(std::move(spec));
}

void PythonBatch::set(size_t copy, const std::string& name, double value) {
  // A vector environment has one value for all its copies.
  if (spec().steps_together)
    std::erase_if(to_set_, [&](const auto& one) { return std::get<1>(one) == name; });
  to_set_.emplace_back(copy, name, value);
}

void PythonBatch::reset(size_t copy, Rng& rng, std::span<Agent> agents) {
  Copy& own = copies_[copy];
  const bool seeded = std::exchange(own.needs_seed, false);
  own.renews = !seeded && (!settings_.has_schedule || spec().steps_together);
  if (std::exchange(own.renewed_in, 0) != round_ || seeded) {
    // Some libraries take a seed for a signed number of 32 bits.
    order(copy, seeded ? Command::seeded_reset : Command::reset,
          seeded ? static_cast<uint32_t>(rng.next() >> 33) : 0, agents);
    receive();
  } else {
    if (own.waits) return static_cast<void>(agents[0].status = Status::waiting);
    own.record = record_at(settings_.count + copy);
  }
  unpack(copy, agents);
}

void PythonBatch::announce(size_t copy, std::span<const Agent> agents) {
  order(copy, copies_[copy].renews ? Command::step_and_renew : Command::step, 0, agents);
  copies_[copy].announced = true;
}

void PythonBatch::step(size_t copy, std::span<Agent> agents) {
  if (!copies_[copy].announced) announce(copy, agents);
  copies_[copy].announced = false;
  if (!ordered_.empty()) {
    if (spec().steps_together) ++round_;
    receive();
  }
  unpack(copy, agents);
}

void PythonBatch::observe_state(size_t copy, std::span<float> numbers) const {
  if (numbers.size() != spec_.value().state_size) fail("it has another state than it had when the run began");
  if (failure_) return;
  std::memcpy(numbers.data(), copies_[copy].record + record_bytes_ - numbers.size_bytes(),
              numbers.size_bytes());
}

std::span<const std::byte> PythonBatch::ask(std::span<const uint32_t> request) {
  process_.send(std::as_bytes(request), settings_.timeout_seconds);
  return process_.receive(settings_.timeout_seconds);
}

void PythonBatch::log(size_t copy, Metrics& metrics) {
  if (copy > 0) return;
  metrics.merge(std::exchange(metrics_, {}));
  if (!spec().steps_together || failure_ || !ordered_.empty()) return;
  const nlohmann::json logged = parse_json(as_text(ask(std::array{log_wanted})));
  for (const auto& item : logged.items()) metrics.mean(item.key(), item.value().at(0), item.value().at(1));
}

Array PythonBatch::draw_frame(size_t copy) {
  const std::span<const std::byte> answer = ask(std::array{frame_wanted, static_cast<uint32_t>(copy)});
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
  if (sent_ || ordered_.size() == settings_.count)
    fail("it was given an order before it had answered the last");
  const size_t row = ordered_.size(), column_bytes = settings_.count * sizeof(uint32_t);
  std::byte* at = orders_ + row * sizeof(uint32_t);
  for (const uint32_t word : {static_cast<uint32_t>(copy), static_cast<uint32_t>(command), seed})
    std::memcpy(std::exchange(at, at + column_bytes), &word, sizeof word);
  at = orders_ + order_words * column_bytes + row * action_bytes_;
  for (size_t i = 0; i < agents.size(); ++i) {
    const std::span<const float> action = agents[i].action;
    if (action.size() != spec_->agents[i].action.size())
      fail("it has other spaces than it had when the run began");
    std::memcpy(std::exchange(at, at + action.size_bytes()), action.data(), action.size_bytes());
  }
  ordered_.push_back(copy);
}

void PythonBatch::send() {
  if ((ordered_.empty() && to_set_.empty()) || std::exchange(sent_, true)) return;
  const std::array head{orders_given, static_cast<uint32_t>(ordered_.size())};
  std::string request(as_text(std::as_bytes(std::span(head))));
  if (evaluating_ || !to_set_.empty()) {
    request += json_text(nlohmann::json{{"set", std::exchange(to_set_, {})},
                                        {"evaluating", std::exchange(evaluating_, false)}});
  }
  process_.send(std::as_bytes(std::span(request)), settings_.timeout_seconds);
}

void PythonBatch::receive() {
  send();
  sent_ = false;
  std::span<const std::byte> answer;
  try {
    // A vector environment's first step starts its episodes, for which it may be made anew.
    answer = process_.receive(round_ == 2 ? std::max(start_seconds_, settings_.timeout_seconds)
                                          : settings_.timeout_seconds);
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
  if (!answer.empty()) metrics_.max(std::string(Trial::shared_prefix) + std::string(as_text(answer)), 1);
  for (const size_t copy : ordered_) {
    Copy& own = copies_[copy];
    own.record = record_at(copy);
    own.renewed_in = static_cast<Renewal>(own.record[0]) == Renewal::none ? 0 : round_;
    own.waits = static_cast<Renewal>(own.record[0]) == Renewal::later;
  }
  ordered_.clear();
}

void PythonBatch::unpack(size_t copy, std::span<Agent> agents) const {
  if (failure_ && failure_->copy == copy) throw Error(failure_->what());
  if (failure_) return;
  const std::byte* at = copies_[copy].record + 4;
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
    agent.lost_last_observation =
        head.has_observation == 0 && agent.status == Status::truncated && spec_->steps_together;
    at += sizeof head;
    if (head.has_observation != 0) {
      std::memcpy(observation.data(), at, observation.size());
      if (!agent.mask.empty())
        std::memcpy(agent.mask.data(), at + padded(observation.size()), agent.mask.size());
    }
    at += padded(observation.size()) + padded(agent.mask.size());
    for (size_t k = 0; k < std::min(agent.info.size(), info_bytes_ / sizeof(float)); ++k) {
      float number = 0;
      std::memcpy(&number, at + k * sizeof number, sizeof number);
      agent.info[k] += number;
    }
    at += info_bytes_;
  }
}

}  // namespace troupe::net
