// A simulation service with actors and a tick of its own, whose drones learn to fly home while it runs.
// Usage: service RUN_FOLDER. It prints how long a tick takes while training, and after.

#include <algorithm>
#include <future>
#include <iostream>
#include <random>

#include <caf/event_based_actor.hpp>
#include <troupe/actors.hpp>
#include <troupe/trainer.hpp>

namespace {

using Clock = std::chrono::steady_clock;
using troupe::Status;

constexpr std::chrono::milliseconds tick_period{2};
constexpr size_t drone_count = 64;
constexpr const char* config = R"(
  env = { id = "host", observation = { kind = "box", size = 2 }, action = { kind = "box", low = [-1, -1], high = 1 } }
  algorithm = { name = "ppo", gamma = 0.9, fragment_steps = 32 }
  workers.envs = 64
  stop = { episode_return = -4, seconds = 120 }
)";

class World {
 public:
  explicit World(troupe::Trainer& trainer) : driver_(trainer) {}

  /// A drone pays its distance from home at each step. It leaves when it gets there or runs out of fuel.
  void tick() {
    while (drones_.size() < drone_count) {
      Drone& drone = drones_[next_id_] = {{place_(random_), place_(random_)}};
      driver_.observe(next_id_++, {drone.place});
    }
    for (const auto& [id, thrust] : driver_.act()) {
      Drone& drone = drones_.at(id);
      for (size_t axis = 0; axis < 2; ++axis) drone.place[axis] += 0.1F * thrust[axis];
      const float distance = std::hypot(drone.place[0], drone.place[1]);
      const Status status = distance < 0.15F    ? Status::terminated
                            : --drone.fuel == 0 ? Status::truncated
                                                : Status::acting;
      driver_.observe(id, {drone.place}, -distance, status);
      if (status != Status::acting) drones_.erase(id);
    }
  }

 private:
  struct Drone {
    std::array<float, 2> place;
    int fuel = 50;
  };

  troupe::Driver driver_;
  std::map<uint64_t, Drone> drones_;
  uint64_t next_id_ = 0;
  std::mt19937 random_{1};
  std::uniform_real_distribution<float> place_{-1, 1};
};

/// Ticks the world until `done` says so, and then gives each tick's microseconds.
caf::behavior ticker(caf::event_based_actor* self, World* world,
                     const std::function<bool(size_t ticks)>& done,
                     std::promise<std::vector<double>>* outcome) {
  self->send(self, caf::tick_atom::value);
  return {[=, due = Clock::now(), times = std::make_shared<std::vector<double>>()](caf::tick_atom) {
    const auto start = Clock::now();
    world->tick();
    times->push_back(std::chrono::duration<double, std::micro>(Clock::now() - start).count());
    if (!done(times->size()))
      return self->scheduled_send(self, due + times->size() * tick_period, caf::tick_atom::value);
    self->quit();
    outcome->set_value(*times);
  }};
}

caf::behavior dashboard() {
  return {[](const troupe::Weights&) {},
          [](const troupe::Reported& report) {
            std::cerr << fmt::format("{:.0f} steps: return {:.1f}\n", report.metrics.at("env_steps"),
                                     report.metrics.at("episode_return"));
          }};
}

void measure(caf::actor_system& system, World& world, const char* name,
             const std::function<bool(size_t)>& done) {
  std::promise<std::vector<double>> outcome;
  system.spawn<caf::detached>(ticker, &world, done, &outcome);
  std::vector<double> times = outcome.get_future().get();
  std::ranges::sort(times);
  std::cout << fmt::format(
      "{}: {} ticks take {:.0f} us at the median, {:.0f} us at the 99th percentile, {:.0f} us at most\n",
      name, times.size(), times[times.size() / 2], times[times.size() * 99 / 100], times.back());
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) throw std::runtime_error("usage: service RUN_FOLDER");
  caf::actor_system_config settings;
  troupe::configure_scheduler(settings);
  caf::actor_system system(settings);

  troupe::Trainer trainer(troupe::RunSpec::parse(config), {.folder = argv[1], .system = &system});
  const caf::actor watcher = system.spawn(dashboard);
  trainer.subscribe(watcher);
  World world(trainer);
  measure(system, world, "with training", [&](size_t) { return trainer.wait_for(0).has_value(); });
  measure(system, world, "without training", [](size_t ticks) { return ticks == 1000; });
  caf::anon_send_exit(watcher, caf::exit_reason::user_shutdown);
  std::cout << trainer.wait().to_json() << '\n';
  return trainer.wait().stopped_by == "episode_return" ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
