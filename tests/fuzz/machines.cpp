// Targets for what a machine takes from others before it trains: a mirror, settings and an `EnvSample`.

#include <utility>

#include "core/checkpoint/trust.hpp"
#include "core/mirror/remote.hpp"
#include "core/mirror/restoring.hpp"
#include "core/options/document.hpp"
#include "core/support/text.hpp"
#include "net/cluster/agreement.hpp"
#include "net/cluster/same_envs.hpp"
#include "tests/fuzz/target.hpp"

namespace troupe::fuzz {
namespace {

std::shared_ptr<const RunSpec> cartpole_with(const std::vector<std::string>& settings) {
  return RunSpec::resolve(
      Config::parse("env.id = 'CartPole-v1'\nalgorithm.name = 'ppo'", "a.toml", settings));
}

const std::shared_ptr<const RunSpec>& cartpole() {
  static const auto spec = cartpole_with({});
  return spec;
}

// A mirror's lease, and its listing. Each file in a checkpoint's folder is that of a stored one.

class ScriptedRemote final : public Remote {
 public:
  explicit ScriptedRemote(const Parts& parts) : lease_(parts[0]), listing_(parts[1]) {}

  std::unique_ptr<Transfer> start(const Request& request) override {
    using Verb = Request::Verb;
    if (request.verb == Verb::upload) lease_ = read_text(request.local / request.files.at(0), 1000);
    if (request.verb == Verb::download) {
      for (const std::string& name : request.files) download(request.local / name);
    }
    return std::make_unique<Answer>(request.verb == Verb::read ? lease_ : listing_);
  }
  double now() const override { return now_; }
  void rest(double seconds) override {
    now_ += seconds;
    if (now_ > 1e6) fault("it waits for days");
  }

 private:
  struct Answer final : Transfer {
    explicit Answer(std::string answer) : text(std::move(answer)) {}
    std::optional<std::string> poll() override { return text; }
    std::string text;
  };

  static void download(const fs::path& file) {
    const std::string normal = file.lexically_normal().string();
    if (!normal.starts_with((scratch() / "run/").string())) fault("it would write " + normal);
    const fs::path stored = fs::path(TROUPE_SOURCE) / "tests/released/runs/ppo/checkpoints/000001";
    create_folder(file.parent_path());
    std::error_code missing;
    if (!fs::copy_file(stored / file.filename(), file, missing)) File(file, File::Mode::overwrite).write("");
  }

  std::string lease_, listing_;
  double now_ = 0;
};

std::vector<Parts> mirror_seeds() {
  std::string listing = "lease.json\nconfig.toml\nmetrics.jsonl\ncheckpoints/000003/config.toml\n";
  for (const char* folder :
       {"checkpoints/000002/", "best/checkpoints/000001/", "best-1/checkpoints/000001/"}) {
    for (const char* name : {"config.toml", "spaces.json", "progress.json", "weights.safetensors",
                             "optimiser.safetensors", "manifest.json"})
      listing += std::string(folder) + name + "\n";
  }
  return {{R"({"writer":"a","seconds":25,"until":10.5})", listing}};
}

void run_mirror(Parts parts) {
  static const MirrorSettings settings(cartpole_with({"checkpoint.mirror=remote:run"})->config());
  parts.resize(2);
  fs::remove_all(scratch() / "run");
  Remote::open = [parts](const std::string& /*place*/) { return std::make_unique<ScriptedRemote>(parts); };
  consult_mirror(settings, scratch() / "run", true, [](Severity, const std::string&) {});
}

// The settings that a coordinator offers.

std::vector<Parts> offer_seeds() {
  return {{net::offered_settings(*cartpole())},
          {net::offered_settings(*cartpole_with({"algorithm.epochs=2", "env.args.hide_velocities=true"})) +
           "!algorithm.learning_rate 1e-4\nplugins [\"a.so\"]\n"}};
}

void run_offer(Parts parts) {
  const auto spec = net::with_offered(cartpole(), parts[0]);
  const std::vector<std::string> code = foreign_code(Document(spec->config().to_toml(), "offered.toml", {}));
  if (!code.empty()) fault("it took " + code[0]);
  net::differences("a", net::shared_settings(*spec), "b", net::shared_settings(*cartpole()));
}

// What the coordinator's environment has shown.

/// Troupe's own environments are not compared.
const RunSpec& users_cartpole() {
  static const auto spec = [] {
    register_env("Users-v0", "", [] { return cartpole()->env_maker(1)(); });
    return cartpole_with({"env.id=Users-v0"});
  }();
  return *spec;
}

std::vector<Parts> sample_seeds() {
  const std::string sample = net::sample_for_nodes(users_cartpole());
  if (sample.empty()) fault("CartPole does not repeat itself");
  return {{sample.substr(0, sample.find("]]")) + "]]]"}};
}

void run_sample(Parts parts) {
  net::env_difference(users_cartpole(), parts[0], "head");
}

}  // namespace

Targets machine_targets() {
  return {{"env_sample", {sample_seeds, run_sample}},
          {"mirror", {mirror_seeds, run_mirror}},
          {"offer", {offer_seeds, run_offer}}};
}

}  // namespace troupe::fuzz
