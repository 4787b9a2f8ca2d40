#include "net/simulators/simulator_requests.hpp"

#include <cstring>
#include <unordered_set>

#include <nlohmann/json.hpp>

#include "core/envs/spec_json.hpp"
#include "core/support/json.hpp"

namespace troupe::net {
namespace {

using nlohmann::json;

struct EventHead {
  enum Kind : uint8_t { start, step, terminated, truncated };
  uint64_t episode;
  uint32_t kind;
  float reward;
};

void compare(const char* key, const Space& theirs, const Space& own) {
  if (theirs == own) return;
  const bool alike = theirs.describe() == own.describe();
  const auto shown = [&](const Space& space) {
    return alike ? space_to_json(space).dump() : space.describe();
  };
  fail("the {} space is {:.400} in the client and {:.400} in the trainer", key, shown(theirs), shown(own));
}

void check_spaces(const json& given, const AgentSpec& agent) {
  const auto space = [&](const char* key) {
    return space_from_json(given.value(key, json()), fmt::format("the client's {}", in_quotes(key)));
  };
  compare("observation", space("observation").plain(), agent.observation.plain());
  compare("action", space("action").flattened().plain(), agent.action.flattened().plain());
  // Images of one size may differ in where their channels are. Clients of version 0.1 do not say.
  const Space shaped = space(given.contains("shaped_observation") ? "shaped_observation" : "observation");
  if (!agent.observation.images().empty() && shaped != shaped.plain() &&
      shaped.describe() != agent.observation.describe())
    compare("observation", shaped, agent.observation);
  if (given.value("masked", json(false)) != agent.masked)
    fail("actions are masked in the {} only; see env.masked", agent.masked ? "trainer" : "client");
}

}  // namespace

size_t kind_of_client(std::string_view hello, const RunSpec& spec) {
  json given;
  try {
    given = parse_json(hello);
  } catch (const Error& error) {
    fail("the client's spaces are not a JSON object: {}", error.what());
  }
  if (!given.is_object()) fail("the client's spaces are not a JSON object");
  const json named = given.value("kind", json(""));
  if (!named.is_string()) fail("the client's \"kind\" is not a string");
  const auto wanted = named.get<std::string>();
  std::vector<std::string> names;
  std::vector<size_t> fitting;
  for (const AgentSpec& agent : spec.env.agents) {
    const size_t kind = names.size();
    names.push_back(agent.name);
    if (!wanted.empty() && wanted != agent.name) continue;
    try {
      check_spaces(given, spec.policies[spec.policy_of_agent[kind]].agent);
      fitting.push_back(kind);
    } catch (const Error&) {
      if (!wanted.empty() || spec.env.agents.size() == 1) throw;
    }
  }
  if (!wanted.empty() && fitting.empty())
    fail("there is no kind {}; the kinds are {}", in_quotes(wanted.substr(0, 100)), quoted_list(names));
  if (fitting.size() != 1)
    fail("{} of the kinds {} have the client's spaces; name its kind", fitting.size(), quoted_list(names));
  return fitting[0];
}

SimulatorEpisodes::SimulatorEpisodes(ServedSampler& sampler, size_t kind)
    : sampler_(sampler),
      kind_(kind),
      observation_bytes_(sampler.agent(kind).observation.bytes()),
      event_bytes_(sizeof(EventHead) + observation_bytes_ + sampler.agent(kind).mask_size()) {}

SimulatorEpisodes::~SimulatorEpisodes() {
  for (const auto& [episode, lane] : lanes_) sampler_.abandon(lane);
}

void SimulatorEpisodes::read(std::span<const std::byte> request, std::vector<ServedSampler::Event>& events) {
  if (request.size() % event_bytes_ != 0)
    fail("a request of {} bytes is no whole number of events, which have {} each", request.size(),
         event_bytes_);
  std::vector<std::pair<EventHead, ServedSampler::Event>> given;
  std::unordered_set<uint64_t> named;
  size_t starts = 0;
  size_t ends = 0;
  for (; !request.empty(); request = request.subspan(event_bytes_)) {
    auto& [head, event] = given.emplace_back();
    std::memcpy(&head, request.data(), sizeof head);
    const bool opens = head.kind == EventHead::start;
    event.status = head.kind == EventHead::terminated  ? Status::terminated
                   : head.kind == EventHead::truncated ? Status::truncated
                                                       : Status::acting;
    event.reward = opens ? 0 : head.reward;
    event.observation = &request[sizeof head];
    event.mask = reinterpret_cast<const uint8_t*>(event.observation + observation_bytes_);
    if (head.kind > EventHead::truncated)
      fail("episode {}: there is no kind of event {}", head.episode, head.kind);
    if (!named.insert(head.episode).second) fail("episode {} is in one request twice", head.episode);
    if (lanes_.contains(head.episode) == opens)
      fail("episode {} is {}", head.episode, opens ? "open already" : "not open");
    if (const std::string objection = sampler_.objection(event, kind_); !objection.empty())
      fail("episode {}: {}", head.episode, objection);
    starts += opens ? 1 : 0;
    ends += event.status != Status::acting ? 1 : 0;
  }
  // The lanes that other simulators end in these events are not free yet.
  const auto ended = [&] {
    return events.size() -
           static_cast<size_t>(std::ranges::count(events, Status::acting, &ServedSampler::Event::status));
  };
  if (!sampler_.has_room(starts, ends) && !sampler_.has_room(starts, ends + ended()))
    fail("more episodes would be open than env.max_episodes allows");

  asking_.clear();
  for (auto& [head, event] : given) {
    event.lane =
        head.kind == EventHead::start ? lanes_[head.episode] = sampler_.open(kind_) : lanes_.at(head.episode);
    if (event.status == Status::acting) {
      asking_.push_back(event.lane);
    } else {
      lanes_.erase(head.episode);
    }
    events.push_back(event);
  }
}

void SimulatorEpisodes::write_actions(std::string& reply) const {
  for (const size_t lane : asking_)
    reply.append(reinterpret_cast<const char*>(sampler_.action(lane).data()),
                 sampler_.action(lane).size_bytes());
}

}  // namespace troupe::net
