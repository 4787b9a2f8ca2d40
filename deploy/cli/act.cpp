#include <algorithm>
#include <cstdio>
#include <deque>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "core/algorithm/acting_alone.hpp"
#include "core/checkpoint/saved_run.hpp"
#include "core/data/space_json.hpp"
#include "core/kernels/vector_math.hpp"
#include "core/support/json.hpp"
#include "deploy/cli/commands.hpp"
#include "deploy/cli/console.hpp"

namespace troupe::cli {
namespace {

using nlohmann::json;

std::string as_json(std::span<const float> values, bool as_list) {
  return as_list ? fmt::format("[{}]", fmt::join(values, ",")) : fmt::format("{}", values[0]);
}

std::string action_json(std::span<const float> values, const Space& space) {
  if (space.parts().empty()) return as_json(values, space.kind() != Space::Kind::discrete);
  const bool keyed = space.kind() == Space::Kind::dict;
  std::vector<std::string> items;
  for (const auto& [name, part] : space.parts()) {
    items.push_back((keyed ? json_text(json(name)) + ":" : "") +
                    action_json(values.first(part.size()), part));
    values = values.subspan(part.size());
  }
  return fmt::format("{}{}{}", keyed ? '{' : '[', fmt::join(items, ","), keyed ? '}' : ']');
}

class Server {
 public:
  explicit Server(SavedRun run) : run_(std::move(run)), last_began_(run_.spec->policies.size()) {
    for (size_t p = 0; p < run_.spec->policies.size(); ++p) {
      const ActingAlone& alone = alone_.emplace_back(run_.spec->policies[p], run_.weights.policies[p]);
      with_all_keys_.push_back(served(p, run_.spec->policies[p], run_.weights.policies[p]));
      with_own_keys_.push_back(run_.spec->policies[p].model.policy_view ? served(p, alone.spec, alone.weights)
                                                                        : Served());
    }
  }

  std::string answer(std::string_view line) {
    const json request = parse(line);
    const auto given = [&](const char* field) {
      return request.contains(field) && !request[field].is_null();
    };
    if (given("policy") && !request["policy"].is_string()) fail("\"policy\" must be a string");
    const size_t index = run_.spec->policy_named(given("policy") ? request["policy"].get<std::string>() : "");
    const AgentSpec& agent = run_.spec->policies[index].agent;
    const auto [own, observation] = read_observation(request["obs"], index);
    Policy& policy = *own->policy;
    Decisions decisions = policy.make_decisions(1);
    decisions.rows = 1;
    own->layout.value().pack(observation.bytes().data(), decisions.observations.data());
    if (given("mask")) read_mask(request, agent.action, decisions);
    if (agent.masked && !given("mask")) {
      fail(
          R"(the policy was trained with action masks; give a "mask" with a flag for each choice, or "mask": "all")");
    }
    if (!decisions.states.empty() && !request.contains("state") && last_began_[index]) {
      fail(R"(the policy is recurrent; give the last reply's "state", or "state": null to start an episode)");
    }
    if (given("state"))
      decisions.states = numbers_from_json(request["state"], decisions.states.size(), "state");

    Batch explanation = policy.explain(decisions);
    policy.act(decisions);
    agent.action.add_starts(decisions.env_actions);
    std::string reply = "{\"action\":" + action_json(decisions.env_actions, agent.action);
    if (!decisions.next_states.empty()) explanation.add("state", Array::of(decisions.next_states));
    for (const auto& [name, array] : explanation.columns()) {
      if (!kernels::all_finite(array.view<float>()))
        fail("the model's {} is not finite for this observation", name);
      reply += fmt::format(",\"{}\":{}", name, as_json(array.view<float>(), !array.shape().empty()));
    }
    last_began_[index] = !given("state");
    return reply + "}";
  }

 private:
  struct Served {
    std::unique_ptr<Policy> policy;
    std::optional<ObservationLayout> layout;
  };

  Served served(size_t index, const PolicySpec& spec, const Batch& weights) const {
    Served own{run_.spec->algorithm(index).make_policy({spec}), ObservationLayout(spec.agent.observation)};
    own.policy->load(weights, run_.weights.clock);
    return own;
  }

  /// The whole observation, which lets a critic speak too; or else the keys that the policy sees.
  std::pair<const Served*, Array> read_observation(const json& given, size_t index) const {
    try {
      return {&with_all_keys_[index],
              value_from_json(given, run_.spec->policies[index].agent.observation, "obs")};
    } catch (const Error&) {
      if (!with_own_keys_[index].policy) throw;
    }
    return {&with_own_keys_[index], value_from_json(given, alone_[index].spec.agent.observation, "obs")};
  }

  static json parse(std::string_view line) {
    json request = parse_json(line);
    if (!request.is_object() || !request.contains("obs")) fail("it must be an object with \"obs\"");
    const std::vector<std::string> fields{"obs", "policy", "mask", "state"};
    for (const auto& item : request.items()) {
      if (std::ranges::find(fields, item.key()) != fields.end()) continue;
      fail("unknown field {}; there are {}", in_quotes(item.key().substr(0, 100)), quoted_list(fields));
    }
    return request;
  }

  static void read_mask(const json& request, const Space& action, Decisions& decisions) {
    if (action.total_choices() == 0) fail("continuous actions cannot have a \"mask\"");
    decisions.masks.assign(request["mask"] == "all" ? action.total_choices() : 0, 1);
    if (!decisions.masks.empty()) return;
    for (const float flag : numbers_from_json(request["mask"], action.total_choices(), "mask"))
      decisions.masks.push_back(flag != 0 ? 1 : 0);
    if (!action.leaves_a_choice(decisions.masks)) fail("the \"mask\" allows no action");
  }

  SavedRun run_;
  std::vector<bool> last_began_;  ///< For each policy: whether its last request came without a state.
  std::deque<ActingAlone> alone_;
  std::vector<Served> with_all_keys_, with_own_keys_;  ///< The second is empty where they are the same.
};

/// Keeps no more than one byte past the limit of a line. False at the end of the input.
bool read_line(std::string& line) {
  line.clear();
  int c = 0;
  while ((c = getchar_unlocked()) != EOF && c != '\n') {
    if (line.size() <= json_line_limit) line += static_cast<char>(c);
  }
  return c != EOF || !line.empty();
}

}  // namespace

int act(const Arguments& arguments) {
  Server server(open_saved_run(arguments.path, arguments.overrides, print_log, SavedRun::Use::policies,
                               arguments.trust));
  int status = 0;
  std::string line;
  for (size_t number = 1; read_line(line); ++number) {
    if (line.size() <= json_line_limit && line.find_first_not_of(" \t\r") == std::string::npos) continue;
    std::string reply;
    try {
      if (line.size() > json_line_limit)
        fail("it is longer than the limit of {}", byte_size(json_line_limit));
      reply = server.answer(line);
    } catch (const Error& error) {
      // The caller is waiting for a line, and its later questions may be sound.
      const std::string text = fmt::format("line {}: {}", number, error.what());
      print_error(text);
      reply = json_text(json{{"error", text}});
      status = exit_usage;
    }
    print_result(reply + "\n");
  }
  return status;
}

}  // namespace troupe::cli
