// Gymnasium's and PettingZoo's environments, as `env.id = "gymnasium:ID"` or `env.factory`.

#include <nlohmann/json.hpp>

#include "core/envs/adapter.hpp"
#include "core/rollout/fragment_source.hpp"
#include "core/support/json.hpp"
#include "net/python/bridge/python_batch.hpp"

namespace troupe::net {
namespace {

class PythonEnv final : public Env {
 public:
  PythonEnv(std::shared_ptr<PythonBatch> batch, size_t copy) : batch_(std::move(batch)), copy_(copy) {}

  EnvSpec spec() const override { return batch_->spec(); }
  void reseed() override { batch_->reseed(copy_); }
  void reset(Rng& rng, std::span<Agent> agents) override { batch_->reset(copy_, rng, agents); }
  void announce(std::span<const Agent> agents) override { batch_->announce(copy_, agents); }
  void step(Rng& /*rng*/, std::span<Agent> agents) override { batch_->step(copy_, agents); }
  void log(Metrics& metrics) override { batch_->log(metrics); }

 private:
  std::shared_ptr<PythonBatch> batch_;
  size_t copy_;
};

class PythonAdapter final : public EnvAdapter {
 public:
  void declare(Options& options) override {
    options.add("env.args", &args_, "Keyword arguments for `gymnasium.make` or the factory.");
    options.add(
        "env.atari", &atari_,
        "Gymnasium's `AtariPreprocessing`: up to 30 no-ops at first, 4 frames a step, and 84 x 84 in grey.");
    options.add("env.info_metrics", &info_metrics_,
                "Keys of `info`, with dots for nested ones. The mean of each is reported as `info/KEY`.");
    options
        .add("env.timeout_seconds", &timeout_seconds_,
             "A process that takes this long over one step of its batch is killed.")
        .above(0, 1e6);
  }

  std::unique_ptr<Env> make() const override { return maker(1)(); }

  EnvMaker maker(size_t count) const override {
    auto batch = std::make_shared<PythonBatch>(*config, task(count),
                                               PythonBatch::Settings{count, info_metrics_, timeout_seconds_});
    return
        [batch, made = std::make_shared<size_t>(0)] { return std::make_unique<PythonEnv>(batch, (*made)++); };
  }

  std::unique_ptr<FragmentSource> serve(const RunSpec& /*spec*/, const WorkerId& /*id*/) const override {
    return nullptr;
  }

 private:
  std::string task(size_t count) const {
    const auto& env = config->env;
    const nlohmann::json settings{{"task", "step"},
                                  {"count", count},
                                  {"id", env.callable.empty() ? env.id.substr(gymnasium_prefix.size()) : ""},
                                  {"factory", env.callable},
                                  {"python_path", env.python_path},
                                  {"time_limit", env.time_limit.value_or(0)},
                                  {"atari", atari_},
                                  {"info_metrics", info_metrics_}};
    // The arguments go in as text, since they may have infinities.
    return fmt::format("{{\"args\":{},{}", args_.json, json_text(settings).substr(1));
  }

  FreeTable args_;
  bool atari_ = false;
  std::vector<std::string> info_metrics_;
  double timeout_seconds_ = 60;
};

const bool registered = Registry<EnvAdapter>::add<PythonAdapter>(
    EnvAdapter::python, "Gymnasium or PettingZoo, by env.id = \"gymnasium:ID\" or env.factory.");

}  // namespace
}  // namespace troupe::net
