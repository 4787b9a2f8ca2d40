#include "actors/embedding/steering.hpp"

#include "actors/embedding/handover.hpp"
#include "core/checkpoint/saved_run.hpp"
#include "core/envs/adapter.hpp"
#include "core/export/exporting.hpp"
#include "core/mirror/restoring.hpp"
#include "core/run/changes.hpp"
#include "core/run/first_weights.hpp"
#include "core/run/inheritance.hpp"
#include "core/run/preflight.hpp"

namespace troupe {
namespace {

/// A run whose folder has this file is paused.
constexpr const char* pause_file = "paused";

auto duration_of(double seconds) {
  return std::chrono::duration<double>(std::clamp(seconds, 0.0, 1e9));
}

std::string new_place() {
  static std::atomic<int64_t> count = 0;
  return fmt::format("node {}", ++count);
}

std::shared_ptr<const RunSpec> with_what_is_saved(const std::shared_ptr<const RunSpec>& given,
                                                  const Trainer::Options& options) {
  const bool resumes = options.start == Start::resume;
  consult_mirror(MirrorSettings(given->config()), options.folder, resumes, options.log);
  auto spec = inherit(given, resumes ? options.folder : fs::path(), options.log);
  if (given->config().checkpoint.mirror.empty())
    consult_mirror(MirrorSettings(spec->config()), options.folder, resumes, options.log);
  return spec;
}

}  // namespace

template <class Call>
void Steering::call_host(Call call) {
  const std::scoped_lock lock(calling_);
  if (!silenced_) call();
}

template <class Change>
void Steering::tell(Change change) {
  const std::scoped_lock lock(mutex_);
  change();
  changed_.notify_all();
}

template <class Message>
void Steering::send(Message message) {
  if (run_) caf::anon_send(run_->coordinator(), std::move(message));
}

Steering::Steering(const std::shared_ptr<const RunSpec>& given, const NodeEntry& node,
                   Trainer::Options options)
    : options_(std::move(options)),
      coordinates_(node.has(Role::coordinator)),
      has_workers_(node.has(Role::worker)),
      place_(coordinates_ ? Handover::place_of(options_.folder) : new_place()),
      specs_{coordinates_ ? with_what_is_saved(given, options_) : given} {
  running_ = specs_.back();
  held_ = coordinates_ && options_.start == Start::resume && RunFolder::holds_run(options_.folder) &&
          fs::exists(options_.folder / pause_file);
  if (held_) {
    options_.log(Severity::warning,
                 fmt::format("the run is paused, as it was; call resume(), {}or remove {} and start it again",
                             given->config().nodes.clustered() ? "use `troupe control RUN resume`, " : "",
                             (options_.folder / pause_file).string()));
  }
  if (given->config().env.adapter == EnvAdapter::host) handover_ = Handover::at(place_);
}

const std::shared_ptr<const RunSpec>& Steering::spec() const {
  const std::scoped_lock lock(mutex_);
  return specs_.back();
}

fs::path Steering::folder() const {
  const std::scoped_lock lock(mutex_);
  return folder_ ? folder_->path() : options_.folder;
}

Log Steering::log() {
  return [self = shared_from_this()](Severity severity, const std::string& text) {
    self->call_host([&] { self->options_.log(severity, text); });
  };
}

void Steering::remember(const Report& report) {
  tell([&] {
    run_trains_ = true;
    for (const auto& [name, value] : report.values()) {
      if (!std::isnan(value)) latest_.set(name, value);
    }
  });
}

Trainer::Options Steering::options_for_run() {
  const auto passing_to = [this](std::function<void(const Report&)> Trainer::Options::* function) {
    return [self = shared_from_this(), function](const Report& report) {
      self->remember(report);
      self->call_host([&] { (self->options_.*function)(report); });
    };
  };
  Trainer::Options options = options_;
  if (std::exchange(started_, true)) options.start = Start::resume;
  options.folder = folder();
  options.log = log();
  options.on_report = passing_to(&Trainer::Options::on_report);
  options.on_headline = passing_to(&Trainer::Options::on_headline);
  if (options.on_episode) {
    options.on_episode = [self = shared_from_this()](const Episode& episode, int64_t env_steps) {
      self->call_host([&] { self->options_.on_episode(episode, env_steps); });
    };
  }
  return options;
}

NodeManagerActor Steering::start(caf::actor_system& system, std::function<void(const RunStatus&)> on_status) {
  std::unique_lock lock(mutex_);
  const std::shared_ptr<const RunSpec> newest = specs_.back();
  const int64_t reopenings = reopenings_asked_;
  Provisions provisions{{}, new_weights_, {}, held_, /*has_inherited=*/true};
  run_ended_ = run_trains_ = false;
  lock.unlock();

  if (folder_ && folder_->deleted()) fail("the run's folder {} was deleted", options_.folder.string());
  if (running_ != newest) {
    create_folder(folder());
    record_changes(folder(), running_->config(), newest->config(),
                   static_cast<int64_t>(std::fmax(latest()["env_steps"], 0)));
    running_ = newest;
  }

  const auto self = shared_from_this();
  const auto on_saved = [self, reopenings](int64_t serial, const std::string& error) {
    self->tell([&] {
      if (error.empty() && reopenings >= self->weights_asked_at_) self->new_weights_.clear();
      if (serial > self->saves_done_) self->saves_done_ = serial, self->save_error_ = error;
    });
  };
  const auto on_copied = [self](int64_t serial, const Weights& weights) {
    self->tell([&] { self->copies_done_ = serial, self->copy_ = weights; });
  };
  const Run run(system, newest, options_for_run(),
                {std::move(on_status),
                 on_saved,
                 [self] { self->tell([&] { self->run_ended_ = true; }); },
                 {},
                 place_,
                 on_copied},
                std::move(provisions));

  // Whatever the host asked for while there was no run to ask.
  tell([&] {
    run_ = run;
    folder_ = run.folder();
    reopenings_done_ = reopenings;
    send(Hold{held_});
    if (handover_) handover_->set_paused(held_);
    for (const caf::actor_addr& subscriber : subscribers_) {
      if (const auto alive = caf::actor_cast<Subscriber>(subscriber)) send(Subscribe{alive});
    }
    if (saves_asked_ > saves_done_) send(SaveNow{saves_asked_});
    if (copies_asked_ > copies_done_) send(CopyWeights{copies_asked_});
    if (reopenings_asked_ > reopenings) send(Reopen{});
    if (interrupted_) send(Interrupt{});
  });
  return run.manager();
}

std::optional<Steering::Outcome> Steering::await_run() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [this] { return run_ended_ || abandoned_; });
  const std::optional<Run> run = std::exchange(run_, std::nullopt);
  if (abandoned_ || !run) return std::nullopt;
  const bool was_steered = reopenings_asked_ > reopenings_done_;
  lock.unlock();
  return Outcome{run->wait(), run->has_stragglers(), was_steered};
}

void Steering::end(Result result) {
  tell([&] {
    subscribers_.clear();
    if (specs_.back() != running_) specs_.push_back(running_);
    result_ = std::move(result);
  });
}

Report Steering::latest() const {
  const std::scoped_lock lock(mutex_);
  return latest_;
}

void Steering::subscribe(const caf::actor& subscriber) {
  // CAF would run an actor of another system on this one's threads.
  if (!subscriber || &subscriber->home_system() != options_.system)
    fail<UsageError>("a subscriber must be an actor of the system that the trainer was given");
  tell([&] {
    std::erase_if(subscribers_, [](const caf::actor_addr& one) { return !caf::actor_cast<caf::actor>(one); });
    subscribers_.push_back(subscriber.address());
    send(Subscribe{caf::actor_cast<Subscriber>(subscriber)});
  });
}

void Steering::require_coordinator() const {
  if (!coordinates_) fail<UsageError>("only the coordinator's node can control the run");
}

void Steering::checkpoint(double seconds) {
  require_coordinator();
  std::unique_lock lock(mutex_);
  const int64_t serial = ++saves_asked_;
  send(SaveNow{serial});
  if (!changed_.wait_for(lock, duration_of(seconds), [&] { return saves_done_ >= serial || result_; }))
    fail("no checkpoint was saved within {} s", seconds);
  const std::string error = saves_done_ >= serial ? save_error_ : result_.value().error;
  if (!error.empty()) fail("no checkpoint was saved: {}", error);
}

void Steering::hold(bool held) {
  require_coordinator();
  tell([&] {
    send(Hold{held_ = held});
    if (handover_) handover_->set_paused(held);
  });
  const fs::path file = folder() / pause_file;
  if (!held) {
    fs::remove(file);
  } else if (!result(0)) {
    create_folder(folder());
    replace_file(file, "");
  }
}

Weights Steering::current_weights(double seconds) {
  require_coordinator();
  std::unique_lock lock(mutex_);
  const int64_t serial = ++copies_asked_;
  send(CopyWeights{serial});
  if (!changed_.wait_for(lock, duration_of(seconds), [&] { return copies_done_ >= serial || result_; }))
    fail("the learner has not given its weights within {} s", seconds);
  if (copies_done_ >= serial) return copy_;
  if (const std::string& error = result_.value().error; !error.empty()) fail("the run has failed: {}", error);
  lock.unlock();
  return open_own_run(spec(), folder(), log()).weights;
}

void Steering::reopen(const std::function<void()>& prepare, double seconds) {
  const auto deadline = std::chrono::steady_clock::now() + duration_of(seconds);
  std::unique_lock lock(mutex_);
  // The learner gives way to its next checkpoint, so it is first seen that one can be saved.
  const bool is_saved = held_ && save_error_.empty();
  if (!result_ && run_trains_ && !is_saved) {
    const int64_t save = ++saves_asked_;
    send(Hold{true});
    send(SaveNow{save});
    changed_.wait_until(lock, deadline, [&] { return saves_done_ >= save || result_ || !run_trains_; });
    if (saves_done_ >= save && !save_error_.empty()) {
      send(Hold{held_});
      fail("nothing was changed, since no checkpoint could be saved first: {}", save_error_);
    }
  }
  const int64_t serial = reopenings_asked_ + 1;
  if (!result_) {
    prepare();
    reopenings_asked_ = serial;
    send(Reopen{});
  }
  if (!changed_.wait_until(lock, deadline, [&] { return reopenings_done_ >= serial || result_; }))
    fail("the run has not taken the change within {} s; it still will, unless it ends first", seconds);
  if (reopenings_done_ < serial)
    fail("the run is over{}", result_.value().error.empty() ? "" : ": " + result_.value().error);
}

void Steering::change(std::span<const std::string> settings, double seconds) {
  require_coordinator();
  const std::scoped_lock lock(one_change_);
  const std::shared_ptr<const RunSpec> before = spec();
  const std::shared_ptr<const RunSpec> after = with_changes(before, for_every_policy(*before, settings));
  check_machine(*after, after->config().nodes.head());
  reopen([&] { specs_.push_back(after); }, seconds);
}

void Steering::load_weights(const fs::path& run, double seconds) {
  require_coordinator();
  const std::scoped_lock lock(one_change_);
  const Stopwatch spent;
  const std::vector<Batch> weights = fs::is_regular_file(run)
                                         ? load_export_over(*spec(), run, current_weights(seconds))
                                         : load_weights_from(*spec(), run, log());
  reopen([&] { new_weights_ = weights, weights_asked_at_ = reopenings_asked_ + 1; },
         seconds - spent.seconds());
  checkpoint(seconds - spent.seconds());
}

void Steering::export_policy(const fs::path& file, double seconds, const std::string& policy) {
  if (file.extension() != ".safetensors" && file.extension() != ".onnx")
    fail<UsageError>("an exported policy's name must end in .safetensors or .onnx, and {} does not",
                     file.string());
  const size_t index = spec()->policy_named(policy);
  const SavedRun now{
      spec(), current_weights(seconds), {}, fs::weakly_canonical(folder()), spec()->config().to_toml()};
  write_policy(now, index, file,
               export_format(file.extension().string().erase(0, 1)).value_or(ExportFormat::safetensors));
}

void Steering::interrupt() {
  tell([this] {
    interrupted_ = true;
    send(Interrupt{});
  });
}

const Result* Steering::result(double seconds) {
  std::unique_lock lock(mutex_);
  if (seconds > 0) changed_.wait_for(lock, duration_of(seconds), [this] { return result_.has_value(); });
  return result_ ? &*result_ : nullptr;
}

void Steering::silence() {
  silenced_ = true;
  // A call that is under way gets a moment to return, unless it is what the run is stuck in.
  const std::unique_lock lock(calling_, std::chrono::milliseconds(100));
}

void Steering::abandon() {
  tell([this] {
    abandoned_ = true;
    run_.reset();
    subscribers_.clear();
  });
}

}  // namespace troupe
