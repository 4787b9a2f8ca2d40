// Simulators that own their loops and connect over TCP, as `env.id = "external"`.

#include <nlohmann/json.hpp>

#include "core/envs/adapter.hpp"
#include "core/envs/spec_json.hpp"
#include "net/simulator_server.hpp"

namespace troupe::net {
namespace {

/// It has the spaces, and nothing else.
class Absentee final : public Env {
 public:
  explicit Absentee(AgentSpec agent) : agent_(std::move(agent)) {}

  EnvSpec spec() const override { return {{agent_}}; }
  void reset(Rng& rng, std::span<Agent> agents) override { step(rng, agents); }
  void step(Rng& /*rng*/, std::span<Agent> /*agents*/) override {
    fail("a simulator plays its own episodes; `troupe act` gives it the trained policy's actions");
  }

 private:
  AgentSpec agent_;
};

class ExternalAdapter final : public EnvAdapter {
 public:
  void declare(Options& options) override {
    options.add("env.listen", &listen_, "`HOST:PORT` where the worker takes simulators.");
    options
        .add("env.secret_file", &secret_file_,
             "Holds the secret that they must know. `TROUPE_SECRET` can give it instead.")
        .as_path();
    options.add("env.observation", &observation_, "The observation space. Required.");
    options.add("env.action", &action_, "The action space. Required.");
    options.add("env.masked", &masked_, "Whether each observation comes with a mask of the allowed choices.");
    options
        .add("env.max_episodes", &most_episodes_,
             "How many episodes may be open at once, over all simulators.")
        .within(1, 1e6);
  }

  std::unique_ptr<Env> make() const override {
    if (!Address::parse(listen_))
      config->refuse("env.listen", "\"env.listen\" must be HOST:PORT, such as \"127.0.0.1:7010\"");
    if (config->evaluation.enabled)
      config->refuse(
          "env.id",
          "Troupe cannot play a simulator's episodes, so there can be no [evaluation] or offline algorithm");
    if (config->workers.count != 1)
      config->refuse("workers.count",
                     "a node has one worker, which serves all its simulators; set workers.count = 1");
    return std::make_unique<Absentee>(
        AgentSpec{"agent", space("env.observation", observation_), space("env.action", action_), masked_});
  }

  void check_machine() const override { secret(); }

  std::unique_ptr<FragmentSource> serve(const RunSpec& spec, const WorkerId& id) const override {
    return serve_simulators(spec, id, Address::parse(listen_).value(), secret(), most_episodes_);
  }

 private:
  Space space(const std::string& key, const FreeTable& table) const {
    if (table.json == "{}")
      config->refuse("env", "{} is missing; write it as {{ kind = \"discrete\", n = 2 }}", in_quotes(key));
    try {
      // JSON has no infinity, and a bound that is null is none.
      std::string text = table.json;
      for (const std::string_view word : {"-Infinity", "Infinity"}) {
        for (size_t at = 0; (at = text.find(word)) != std::string::npos;)
          text.replace(at, word.size(), "null");
      }
      return space_from_json(nlohmann::json::parse(text, nullptr, false), in_quotes(key));
    } catch (const Error& error) {
      config->refuse(key, "{}", error.what());
    }
  }

  Secret secret() const {
    if (auto found = Secret::find(secret_file_, {})) return *found;
    config->refuse("env.id", "simulators must know a secret: set {} or env.secret_file", Secret::variable);
  }

  std::string listen_ = "127.0.0.1:7010";
  std::string secret_file_;
  FreeTable observation_, action_;
  bool masked_ = false;
  size_t most_episodes_ = 4096;
};

const bool registered = Registry<EnvAdapter>::add<ExternalAdapter>(
    EnvAdapter::external, "Simulators that run their own loops, and connect over TCP.");

}  // namespace
}  // namespace troupe::net
