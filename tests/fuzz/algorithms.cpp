// Targets for the record of an algorithm from Python. records/ has the resolved configs of some.

#include <nlohmann/json.hpp>

#include "core/config/recording.hpp"
#include "core/learner/update_path.hpp"
#include "core/options/document.hpp"
#include "core/replay/replay_shard.hpp"
#include "core/rollout/sampler.hpp"
#include "core/support/json.hpp"
#include "tests/fuzz/target.hpp"

namespace troupe::fuzz {
namespace {

constexpr size_t largest_trained = 20'000;

std::vector<Parts> record_seeds() {
  std::vector<Parts> seeds;
  for (const auto& entry : fs::directory_iterator(fs::path(TROUPE_SOURCE) / "tests/fuzz/records"))
    seeds.push_back({read_text(entry.path(), Document::size_limit)});
  return seeds;
}

/// A round of its steps and updates.
void train(const RunSpec& spec) {
  const PolicySpec& policy = spec.policies[0];
  size_t work = policy.model.size();
  for (const NetworkSpec& network : policy.model.networks())
    work += network.products() + network.activations();
  const size_t steps = spec.config().workers.envs * spec.plan.longest_fragment();
  if (work > largest_trained || steps > 64 || spec.plan.data_set() || !spec.plan.synchronous ||
      spec.config().total_workers() > 1 || (spec.plan.replay && spec.plan.replay->capacity > 1000))
    return;
  UpdatePath path(spec, {}, 0);
  ReplayShard shard(spec, 0);
  Sampler sampler(spec, {});
  sampler.begin({.worker = 0, .version = {0, 0}}, path.publish());
  sampler.advance(infinity);
  shard.offer(sampler.finish());
  shard.admit();
  const auto draw = shard.draw();
  if (!draw) return;
  path.begin(*draw);
  for (int updates = 0; updates < 2 && path.pending(); ++updates) path.gradients(), path.apply();
}

void resolve_and_train(std::string_view text, const std::vector<std::string>& overrides) {
  // A plug-in is code to run, not input to parse.
  if (!Document(text, "fuzz.toml", {}).value("plugins").empty()) return;
  const auto spec = RunSpec::parse(text, overrides);
  must_not_refuse([&] {
    const std::string resolved = spec->config().to_toml();
    if (Config::parse(resolved, "again.toml")->to_toml() != resolved)
      fault("this reads back changed:\n" + resolved);
  });
  train(*spec);
}

void run_record(Parts parts) {
  resolve_and_train(parts[0], {});
}

// A changed call changes the prompts after it, so a record goes no further. Here a class makes the calls
// whatever it is told. Each part after the config is a method's first prompt and then its replies, a line
// each.

Parts scripts;

class ScriptedAuthor final : public Author {
 public:
  std::string ask(const ClassSource& /*source*/, const std::string& prompt) override {
    for (size_t i = 1; i < scripts.size() && !rest_; ++i) {
      if (scripts[i].starts_with(prompt + "\n"))
        rest_ = std::string_view(scripts[i]).substr(prompt.size() + 1);
    }
    const size_t end = rest_.value_or("").find('\n');
    if (!rest_ || end == std::string_view::npos) fail("the script has ended");
    return std::string(std::exchange(*rest_, rest_->substr(end + 1)).substr(0, end));
  }

  void rest() override { rest_.reset(); }

 private:
  std::optional<std::string_view> rest_;
};

const bool author_registered = Registry<Author>::add<ScriptedAuthor>("python", "");

std::vector<Parts> class_seeds() {
  std::vector<Parts> seeds = record_seeds();
  for (Parts& parts : seeds) {
    std::vector<std::string> methods;
    Document(parts[0], "", {}).read(Option("record.methods", &methods, ""));
    parts[0].resize(parts[0].find("\n[record]"));
    for (const std::string& method : methods) {
      const nlohmann::json lines = parse_json(method);
      std::string& script = parts.emplace_back(json_text(lines[0]) + "\n");
      for (size_t i = 1; i < lines.size(); i += 2) script += json_text(lines[i]) + "\n";
    }
  }
  return seeds;
}

void run_class(Parts parts) {
  scripts = std::move(parts);
  resolve_and_train(scripts[0], {"algorithm.name=fuzz:Scripted"});
}

}  // namespace

Targets algorithm_targets() {
  return {{"class", {class_seeds, run_class}}, {"record", {record_seeds, run_record}}};
}

}  // namespace troupe::fuzz
