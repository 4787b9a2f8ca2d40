// Gymnasium's and PettingZoo's environments, as `env.id = "gymnasium:ID"` or `env.factory`.

#include <deque>
#include <mutex>

#include <fmt/format.h>
#include <nlohmann/json.hpp>
#include <unistd.h>

#include "core/algorithm/algorithm.hpp"
#include "core/config/pickles.hpp"
#include "core/envs/adapter.hpp"
#include "core/rollout/fragment_source.hpp"
#include "net/python/python_batch.hpp"

namespace troupe::net {
namespace {

/// The processes of one worker.
using Batches = std::deque<PythonBatch>;

/// A simulator of many copies may take minutes to make. The one that showed its spaces waits here for whoever
/// needs one next.
class Shelf {
 public:
  static constexpr size_t least_copies = 64;

  void put(std::unique_ptr<Batches> one, const std::string& recipe, pid_t maker) {
    const std::scoped_lock lock(mutex_);
    one_.swap(one);
    recipe_ = recipe;
    maker_ = maker;
  }

  /// Null unless it was made by this recipe. Any other is closed, to make room.
  std::unique_ptr<Batches> take(const std::string& recipe, pid_t& maker) {
    const std::scoped_lock lock(mutex_);
    // Its process ends with the thread that made it.
    if (recipe != recipe_ || (maker_ != getpid() && maker_ != gettid())) one_.reset();
    if (one_) maker = maker_;
    return std::move(one_);
  }

 private:
  std::mutex mutex_;
  std::unique_ptr<Batches> one_;
  std::string recipe_;
  pid_t maker_ = 0;
};

class PythonEnv final : public Env {
 public:
  PythonEnv(std::shared_ptr<Batches> all, size_t batch, size_t copy)
      : all_(std::move(all)), batch_(all_->at(batch)), copy_(copy) {
    batch_.spec();
  }

  EnvSpec spec() const override { return batch_.spec(); }
  void reseed() override { batch_.reseed(copy_); }
  void reset(Rng& rng, std::span<Agent> agents) override { batch_.reset(copy_, rng, agents); }
  void announce(std::span<const Agent> agents) override { batch_.announce(copy_, agents); }
  void evaluate() override { batch_.evaluate(); }
  void log(Metrics& metrics) override { batch_.log(copy_, metrics); }
  void observe_state(std::span<float> numbers) override { batch_.observe_state(copy_, numbers); }
  Array draw_frame() override { return batch_.draw_frame(copy_); }
  bool judge_goals(const GoalPairs& pairs) override { return batch_.judge_goals(pairs); }

  void step(Rng& /*rng*/, std::span<Agent> agents) override {
    // So that the processes work side by side.
    if (batch_.has_unsent_orders()) std::ranges::for_each(*all_, &PythonBatch::send);
    batch_.step(copy_, agents);
  }

  /// The process has checked the names.
  bool set(const std::string& name, double value) override { return batch_.set(copy_, name, value), true; }

 private:
  std::shared_ptr<Batches> all_;
  PythonBatch& batch_;
  size_t copy_;
};

class PythonAdapter final : public EnvAdapter {
 public:
  void declare(Options& options) override {
    options.add("env.args", &args_, "Keyword arguments for `gymnasium.make` or the factory.");
    options
        .add("env.atari", &atari_,
             "Gymnasium's `AtariPreprocessing`: up to 30 no-ops at first, 4 frames a step, and 84 x 84 in "
             "grey. A table may also turn on `episodic_life` and `fire_reset`.")
        .or_instead(Option::Instead::flag)
        .or_empty();
    options
        .add("env.wrappers", &wrappers_,
             "Applied in order. Each is `module:name`, or `{ name = \"module:name\", args = { ... } }`.")
        .or_instead(Option::Instead::list);
    options.add("env.drop", &drop_,
                "Keys of a Dict observation that are left out, with dots for nested ones.");
    options
        .add("env.max_agents", &most_agents_,
             "Without `possible_agents`: how many agents of each kind there may be at once.")
        .within(1, 4096);
    options
        .add("env.max_entities", &most_entities_,
             "How many entities a Sequence may hold. Each place costs time, even if it is empty.")
        .within(1, Space::most_entities);
    options.add("env.info_metrics", &info_metrics_,
                "Keys of `info`, with dots for nested ones. The mean of each is reported as `info/KEY`.");
    options
        .add("env.masks", &masks_,
             "Whether `info` has action masks. With `info`, a step that has none allows every action. "
             "Without it, the first reset and the trial decide.")
        .one_of({"info", "none"});
    options
        .add("env.autoreset", &autoreset_,
             "Whether a vector environment resets a copy in the step after its episode's last, or in that "
             "step itself. Without it, what the environment declares, or else what it is found to do.")
        .one_of({"next_step", "same_step"});
    options
        .add("env.timeout_seconds", &timeout_seconds_,
             "A process that takes this long over one step of its batch is killed.")
        .above(0, 1e6);
  }

  std::unique_ptr<Env> make() const override { return maker(1)(); }

  EnvMaker maker(size_t count) const override { return spread_maker(count, 1); }
  EnvMaker trial_maker(size_t count) const override { return in_processes(count, true); }

  /// They are dealt out in turn, so that any run of copies keeps every process busy.
  EnvMaker spread_maker(size_t count, size_t processes) const override {
    processes = std::min(processes, count);
    if (processes == 1) return in_processes(count, false);
    const auto all = std::make_shared<Batches>();
    for (size_t i = 0; i < processes; ++i) start(*all, (count - i + processes - 1) / processes, false);
    return [all, made = std::make_shared<size_t>(0)] {
      const size_t index = (*made)++;
      return std::make_unique<PythonEnv>(all, index % all->size(), index / all->size());
    };
  }

  void succeed(const EnvFactory& earlier) override {
    if (const auto* adapter = dynamic_cast<const PythonAdapter*>(&earlier)) shelf_ = adapter->shelf_;
  }

  std::unique_ptr<FragmentSource> serve(const RunSpec& /*spec*/, const WorkerId& /*id*/) const override {
    return nullptr;
  }

 private:
  void start(Batches& all, size_t count, bool for_trial) const {
    all.emplace_back(*config, task(count, for_trial), settings_for(count));
  }

  PythonBatch::Settings settings_for(size_t count) const {
    return {count, config->env.schedule.json != "{}", timeout_seconds_};
  }

  /// One process, from the shelf if it is there. One that has a single copy in use goes back to it.
  std::shared_ptr<Batches> one_process(size_t count, bool for_trial) const {
    const auto& env = config->env;
    const std::string recipe =
        fmt::format("{} {} {} {} {} {} {}", env.id, env.python, fmt::join(env.python_path, ":"),
                    env.time_limit.value_or(0), args_.json, wrappers_.json, atari_.json);
    pid_t maker = gettid();
    std::unique_ptr<Batches> all = shelf_->take(recipe, maker);
    if (all) {
      all->front().start_again(task(count, for_trial), settings_for(count));
    } else {
      start(*(all = std::make_unique<Batches>()), count, for_trial);
    }
    // Of several workers, chance would decide which got it.
    const bool is_wanted = count == 1 && config->total_workers() == 1 && !config->lists_nodes() &&
                           !(config->algorithm && config->algorithm->offline());
    return {
        all.release(), [shelf = std::weak_ptr(is_wanted ? shelf_ : nullptr), recipe, maker](Batches* left) {
          std::unique_ptr<Batches> own(left);
          if (const auto there = shelf.lock(); there && own->front().has_sound_simulator(Shelf::least_copies))
            there->put(std::move(own), recipe, maker);
        }};
  }

  std::shared_ptr<Batches> several_processes(size_t count, size_t each, bool for_trial) const {
    shelf_->put(nullptr, "", 0);
    auto all = std::make_shared<Batches>();
    for (size_t first = 0; first < count; first += each)
      start(*all, std::min(each, count - first), for_trial);
    return all;
  }

  EnvMaker in_processes(size_t count, bool for_trial) const {
    const auto each = static_cast<size_t>(config->env.per_process.value_or(count));
    const auto all =
        count <= each ? one_process(count, for_trial) : several_processes(count, each, for_trial);
    return [all, each, made = std::make_shared<size_t>(0)] {
      const size_t index = (*made)++;
      return std::make_unique<PythonEnv>(all, index / each, index % each);
    };
  }

  std::string task(size_t count, bool for_trial) const {
    const auto& env = config->env;
    const nlohmann::json settings{
        {"task", "step"},
        {"count", count},
        {"id", env.callable.empty() ? env.id.substr(env.id.find(':') + 1) : ""},
        {"envpool", env.callable.empty() && env.id.starts_with(envpool_prefix)},
        {"factory", env.callable},
        {"pickle", pickled_environment.source(*config).string()},
        {"python_path", env.python_path},
        {"time_limit", env.time_limit.value_or(0)},
        {"state", config->algorithm && config->algorithm->has_central_critic()},
        {"version", config->version},
        {"trial", for_trial},
        {"may_try", env.trial},
        {"watches", config->watches_for_sharing()},
        {"masks", masks_},
        {"autoreset", autoreset_},
        {"drop", drop_},
        {"max_agents", most_agents_},
        {"max_entities", most_entities_},
        {"info_columns", config->algorithm ? config->algorithm->info_columns() : std::vector<std::string>()},
        {"info_metrics", info_metrics_}};
    // These go in as text, since they may have infinities.
    return fmt::format(R"({{"args":{},"wrappers":{},"atari":{},"scheduled":{},{})", args_.json,
                       wrappers_.json, atari_.json, env.schedule.json, task_text(settings).substr(1));
  }

  FreeTable args_;
  FreeTable atari_{"false", "false"};
  FreeTable wrappers_{"[]", "[]"};
  std::string masks_;
  std::string autoreset_;
  std::vector<std::string> drop_;
  size_t most_agents_ = 16;
  size_t most_entities_ = Space::usual_entities;
  std::vector<std::string> info_metrics_;
  double timeout_seconds_ = 60;
  std::shared_ptr<Shelf> shelf_ = std::make_shared<Shelf>();
};

const bool python_adapter_registered = Registry<EnvAdapter>::add<PythonAdapter>(
    EnvAdapter::python,
    "Gymnasium or PettingZoo, by env.id = \"gymnasium:ID\" or \"envpool:ID\", or env.factory.");

}  // namespace
}  // namespace troupe::net
