#include <cmath>
#include <mutex>

#include <troupe/node.hpp>
#include <troupe/training.h>

#include "deploy/inference/c_calls.hpp"

namespace {

using namespace troupe;
using namespace troupe::c_api;

/// The host's functions, which are never called once it has closed the trainer.
class Listener {
 public:
  explicit Listener(const troupe_options& options) : options_(options) {}

  void log(Severity severity, const std::string& text) {
    const std::scoped_lock lock(mutex_);
    if (options_.log) options_.log(options_.context, severity == Severity::warning ? 1 : 0, text.c_str());
  }

  void report(const Report& report) {
    const std::scoped_lock lock(mutex_);
    if (options_.on_report) options_.on_report(options_.context, report.to_json().c_str());
  }

  void silence() {
    const std::scoped_lock lock(mutex_);
    options_ = {};
  }

 private:
  std::mutex mutex_;
  troupe_options options_;
};

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): C's own names.
struct troupe_trainer {
  std::shared_ptr<Listener> listener;
  std::unique_ptr<Trainer> trainer;
  std::once_flag has_result;
  std::string result;
};

struct troupe_driver {
  Driver driver;
  std::vector<troupe_action> actions = {};
};
// NOLINTEND(readability-identifier-naming)

namespace {

std::vector<std::string> texts_of(const char* const* texts, size_t count) {
  std::vector<std::string> all;
  all.reserve(count);
  for (size_t i = 0; i < count; ++i) all.emplace_back(required(required(texts, "settings")[i], "a setting"));
  return all;
}

double checked(double seconds) {
  if (std::isnan(seconds) || seconds < 0) fail("seconds must be 0 or more, not {}", seconds);
  return seconds;
}

Driver::Observation observation_of(const troupe_observation* given) {
  const auto* data = static_cast<const uint8_t*>(required(required(given, "observation")->data, "its data"));
  return {std::span(data, given->bytes),
          {given->choices > 0 ? required(given->mask, "its mask") : nullptr, given->choices}};
}

Driver::Actions actions_for(int explores) {
  return explores != 0 ? Driver::Actions::exploring : Driver::Actions::greedy;
}

template <class Call>
int with(troupe_trainer* trainer, const Call& call) {
  return guarded(-1, [&] { return call(*required(trainer, "trainer")->trainer), 0; });
}

template <class Call>
int with(troupe_driver* driver, const Call& call) {
  return guarded(-1, [&] { return call(required(driver, "driver")->driver), 0; });
}

template <class Count>
int64_t count_of(const troupe_driver* driver, Count (Driver::*count)() const) {
  return guarded<int64_t>(
      -1, [&] { return static_cast<int64_t>((required(driver, "driver")->driver.*count)()); });
}

}  // namespace

troupe_trainer* troupe_trainer_open(const troupe_options* options) {
  return guarded<troupe_trainer*>(nullptr, [&] {
    if (required(options, "options")->size != sizeof(troupe_options))
      fail("options.size is {}, and must be sizeof(troupe_options), which is {} here", options->size,
           sizeof(troupe_options));
    if (!options->config_file == !options->config_text)
      fail("give either options.config_file or options.config_text");
    if (!options->node) required(options->folder, "options.folder");
    const std::vector<std::string> settings = texts_of(options->settings, options->setting_count);
    const auto spec = options->config_file ? RunSpec::load(options->config_file, settings)
                                           : RunSpec::parse(options->config_text, settings);
    auto made = std::make_unique<troupe_trainer>();
    const auto listener = made->listener = std::make_shared<Listener>(*options);
    const Trainer::Options own{
        .folder = options->folder ? options->folder : "",
        .start = options->resume != 0 ? Start::resume : Start::fresh,
        .log = [listener](Severity severity, const std::string& text) { listener->log(severity, text); },
        .on_report = [listener](const Report& report) { listener->report(report); },
        .threads = options->threads};
    made->trainer = options->node ? std::make_unique<ClusterNode>(spec, options->node, own)
                                  : std::make_unique<Trainer>(spec, own);
    return made.release();
  });
}

int troupe_trainer_close(troupe_trainer* trainer, double seconds) {
  const std::unique_ptr<troupe_trainer> own(trainer);
  if (!own) return 0;
  const int status = with(trainer, [&](Trainer& run) {
    const std::optional<Result> result = run.stop(std::isnan(seconds) ? 0 : seconds);
    if (!result) fail("the run has not ended within {} s, and is left to do so", seconds);
    if (!result->error.empty()) throw Error(result->error);
  });
  own->listener->silence();
  return status;
}

double troupe_trainer_metric(const troupe_trainer* trainer, const char* name) {
  return guarded<double>(
      NAN, [&] { return required(trainer, "trainer")->trainer->latest()[required(name, "name")]; });
}

int troupe_trainer_checkpoint(troupe_trainer* trainer, double seconds) {
  return with(trainer, [&](Trainer& run) { run.checkpoint(checked(seconds)); });
}

int troupe_trainer_pause(troupe_trainer* trainer, double seconds) {
  return with(trainer, [&](Trainer& run) { run.pause(checked(seconds)); });
}

int troupe_trainer_resume(troupe_trainer* trainer) {
  return with(trainer, [](Trainer& run) { run.resume(); });
}

int troupe_trainer_change(troupe_trainer* trainer, const char* const* settings, size_t count,
                          double seconds) {
  return with(trainer, [&](Trainer& run) { run.change(texts_of(settings, count), checked(seconds)); });
}

int troupe_trainer_load_weights(troupe_trainer* trainer, const char* run, double seconds) {
  return with(trainer, [&](Trainer& own) { own.load_weights(required(run, "run"), checked(seconds)); });
}

int troupe_trainer_export(troupe_trainer* trainer, const char* file, const char* policy, double seconds) {
  return with(trainer, [&](Trainer& run) {
    run.export_policy(required(file, "file"), checked(seconds), policy ? policy : "");
  });
}

int troupe_trainer_interrupt(troupe_trainer* trainer) {
  return with(trainer, [](Trainer& run) { run.interrupt(); });
}

int troupe_trainer_wait(troupe_trainer* trainer, double seconds) {
  return guarded(-1, [&] {
    const std::optional<Result> result = required(trainer, "trainer")->trainer->wait_for(checked(seconds));
    if (result && !result->error.empty()) throw Error(result->error);
    return result ? 1 : 0;
  });
}

const char* troupe_trainer_result(troupe_trainer* trainer) {
  return guarded<const char*>(nullptr, [&] {
    const std::optional<Result> result = required(trainer, "trainer")->trainer->wait_for(0);
    if (!result) fail("the run has not ended");
    std::call_once(trainer->has_result, [&] { trainer->result = result->to_json(); });
    return trainer->result.c_str();
  });
}

troupe_driver* troupe_driver_open(troupe_trainer* trainer) {
  return guarded<troupe_driver*>(
      nullptr, [&] { return new troupe_driver{Driver(*required(trainer, "trainer")->trainer)}; });
}

troupe_driver* troupe_driver_open_saved(const char* run, int explores) {
  return guarded<troupe_driver*>(
      nullptr, [&] { return new troupe_driver{Driver(required(run, "run"), actions_for(explores))}; });
}

void troupe_driver_close(troupe_driver* driver) {
  delete driver;
}

int troupe_driver_join(troupe_driver* driver, troupe_trainer* trainer) {
  return with(driver, [&](Driver& own) { own.join(*required(trainer, "trainer")->trainer); });
}

int troupe_driver_load_weights(troupe_driver* driver, const char* run) {
  return with(driver, [&](Driver& own) { own.load_weights(required(run, "run")); });
}

int troupe_driver_begin(troupe_driver* driver, uint64_t entity, const char* kind,
                        const troupe_observation* first) {
  return with(driver, [&](Driver& own) { own.begin(entity, required(kind, "kind"), observation_of(first)); });
}

int troupe_driver_observe(troupe_driver* driver, uint64_t entity, const troupe_observation* observation,
                          float reward, int status) {
  return with(driver, [&](Driver& own) {
    constexpr std::array statuses{Status::acting, Status::terminated, Status::truncated};
    if (status < 0 || status >= std::ssize(statuses))
      fail("entity {}: a status is TROUPE_ACTING, TROUPE_TERMINATED or TROUPE_TRUNCATED, not {}", entity,
           status);
    own.observe(entity, observation_of(observation), reward, statuses.at(static_cast<size_t>(status)));
  });
}

int troupe_driver_choose(troupe_driver* driver, uint64_t entity, int explores) {
  return with(driver, [&](Driver& own) { own.choose(entity, actions_for(explores)); });
}

int64_t troupe_driver_act(troupe_driver* driver, const troupe_action** actions) {
  return guarded<int64_t>(-1, [&] {
    *required(actions, "actions") = nullptr;
    required(driver, "driver")->actions.clear();
    for (const auto& [entity, values] : driver->driver.act())
      driver->actions.push_back({entity, values.data(), values.size()});
    *actions = driver->actions.data();
    return std::ssize(driver->actions);
  });
}

int troupe_driver_remove(troupe_driver* driver, uint64_t entity) {
  return with(driver, [&](Driver& own) { own.remove(entity); });
}

int troupe_driver_flush(troupe_driver* driver) {
  return with(driver, [](Driver& own) { own.flush(); });
}

int64_t troupe_driver_queued(const troupe_driver* driver) {
  return count_of(driver, &Driver::queued);
}

int64_t troupe_driver_dropped(const troupe_driver* driver) {
  return count_of(driver, &Driver::dropped);
}

int64_t troupe_driver_updates(const troupe_driver* driver) {
  return count_of(driver, &Driver::updates);
}
