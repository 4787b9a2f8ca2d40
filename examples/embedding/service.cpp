// A simulation service with actors and a tick of its own, whose drones and rovers learn while it runs.
//
//   service RUN_FOLDER                       trains in this process
//   service RUN_FOLDER NODE [KEY=VALUE...]   is one process of a fleet: `learner`, or a server of any other
//   name
//
// A server says how long its ticks take. Whoever trains ends by serving the policies through the C API.

#include <algorithm>
#include <atomic>
#include <csignal>
#include <future>
#include <iostream>

#include <caf/event_based_actor.hpp>
#include <fmt/format.h>
#include <troupe/actors.hpp>
#include <troupe/inference.h>
#include <troupe/node.hpp>

#include "service_world.hpp"

namespace {

using Clock = std::chrono::steady_clock;
using troupe::AgentStatus;

constexpr std::chrono::milliseconds tick_period{2};
constexpr size_t vehicle_count = 64;
constexpr size_t ticks_per_line = 500;
constexpr const char* config = R"(
  algorithm = { name = "ppo", gamma = 0.9, fragment_steps = 32 }
  workers = { envs = 64, sample_async = true }
  checkpoint.every_seconds = 2
  stop.env_steps = 150_000
  nodes = [{ name = "learner", address = "127.0.0.1:7001", roles = ["coordinator", "learner"] }]

  [env]
  id = "host"
  kinds.drone = { observation = { kind = "box", size = 2 }, action = { kind = "box", low = [-1, -1], high = 1 } }
  kinds.rover = { observation = { kind = "box", size = 2 }, action = { kind = "discrete", n = 4 } }
)";

std::atomic<bool> asked_to_stop = false;

class Simulation {
 public:
  explicit Simulation(troupe::Trainer& trainer) : driver_(trainer) {}

  void tick() {
    while (vehicles_.size() < vehicle_count) {
      const size_t kind = next_id_ % world::kinds.size();
      const world::Vehicle& vehicle = vehicles_.try_emplace(next_id_, kind, random_).first->second;
      driver_.begin(next_id_++, world::kinds[kind], {vehicle.place});
    }
    for (const auto& [id, action] : driver_.act()) {
      world::Vehicle& vehicle = vehicles_.at(id);
      const float reward = vehicle.move(action);
      const AgentStatus status = vehicle.is_home()   ? AgentStatus::terminated
                                 : vehicle.fuel == 0 ? AgentStatus::truncated
                                                     : AgentStatus::acting;
      driver_.observe(id, {vehicle.place}, reward, status);
      if (status != AgentStatus::acting) vehicles_.erase(id);
    }
  }

 private:
  troupe::Driver driver_;
  std::map<uint64_t, world::Vehicle> vehicles_;
  uint64_t next_id_ = 0;
  std::mt19937 random_{std::random_device()()};
};

bool is_over(troupe::Trainer& trainer) {
  return asked_to_stop || trainer.wait_for(0);
}

caf::behavior ticker(caf::event_based_actor* self, troupe::Trainer* trainer, Simulation* simulation,
                     std::promise<void>* done) {
  self->send(self, caf::tick_atom::value);
  auto due = std::make_shared<Clock::time_point>(Clock::now());
  return {[=, micros = std::make_shared<std::vector<int64_t>>()](caf::tick_atom) {
    const auto start = Clock::now();
    simulation->tick();
    micros->push_back(std::chrono::duration_cast<std::chrono::microseconds>(Clock::now() - start).count());
    const bool over = is_over(*trainer);
    if (over || micros->size() == ticks_per_line) {
      std::cout << fmt::format(R"({{"tick_microseconds":[{}]}})", fmt::join(*micros, ",")) << '\n'
                << std::flush;
      micros->clear();
    }
    if (!over) return self->scheduled_send(self, *due += tick_period, caf::tick_atom::value);
    self->quit();
    done->set_value();
  }};
}

caf::behavior dashboard(caf::event_based_actor* /*self*/, std::ostream* screen) {
  return {[](const troupe::Weights&) {},
          [screen](const troupe::Reported& report) {
            *screen << fmt::format("{:.0f} steps: return {:.1f}\n", report.metrics.at("env_steps"),
                                   report.metrics.at("episode_return"));
          }};
}

void simulate(caf::actor_system& system, troupe::Trainer& trainer) {
  Simulation simulation(trainer);
  std::promise<void> done;
  system.spawn<caf::detached>(ticker, &trainer, &simulation, &done);
  done.get_future().wait();
}

/// The mean return of 200 episodes.
float serve(const std::string& file, size_t kind) {
  const std::unique_ptr<troupe_server, void (*)(troupe_server*)> server(troupe_server_open(file.c_str()),
                                                                        troupe_server_close);
  if (!server) throw std::runtime_error(troupe_last_error());
  const std::unique_ptr<troupe_caller, void (*)(troupe_caller*)> caller(troupe_caller_open(server.get(), 1),
                                                                        troupe_caller_close);
  std::vector<float> action(troupe_action_size(server.get()));
  std::mt19937 random(1);
  float total = 0;
  for (int episode = 0; episode < 200; ++episode) {
    for (world::Vehicle vehicle(kind, random); !vehicle.is_home() && vehicle.fuel > 0;
         total += vehicle.move(action)) {
      if (troupe_act(caller.get(), 1, vehicle.place.data(), action.data(), nullptr, nullptr) != 0)
        throw std::runtime_error(troupe_last_error());
    }
  }
  return total / 200;
}

void export_and_serve(troupe::Trainer& trainer, const std::filesystem::path& folder) {
  for (size_t kind = 0; kind < world::kinds.size(); ++kind) {
    const std::string file = folder / fmt::format("{}.safetensors", world::kinds[kind]);
    trainer.export_policy(file, 60, world::kinds[kind]);
    std::cout << fmt::format(R"({{"served":"{}","return":{}}})", world::kinds[kind], serve(file, kind))
              << '\n';
  }
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 2) throw std::runtime_error("usage: service RUN_FOLDER [NODE [KEY=VALUE...]]");
  const std::string node = argc > 2 ? argv[2] : "";
  const auto spec = troupe::RunSpec::parse(config, {argv + std::min(argc, 3), argv + argc});
  caf::actor_system_config settings;
  troupe::configure_scheduler(settings);
  caf::actor_system system(settings);

  troupe::Trainer::Options options{.folder = argv[1], .start = troupe::Start::resume};
  options.log = [](troupe::Severity, const std::string& text) { std::cerr << text + "\n"; };
  if (node.empty()) options.system = &system;
  const std::unique_ptr<troupe::Trainer> trainer =
      node.empty() ? std::make_unique<troupe::Trainer>(spec, options)
                   : std::make_unique<troupe::ClusterNode>(spec, node, options);
  for (const int signal : {SIGINT, SIGTERM}) std::signal(signal, [](int) { asked_to_stop = true; });
  const caf::actor watcher = system.spawn(dashboard, &std::cerr);
  if (node.empty()) trainer->subscribe(watcher);

  if (node != "learner") simulate(system, *trainer);
  while (!is_over(*trainer)) trainer->wait_for(0.1);
  trainer->interrupt();
  const troupe::Result& result = trainer->wait();
  caf::anon_send_exit(watcher, caf::exit_reason::user_shutdown);
  if (!result.error.empty()) throw std::runtime_error(result.error);
  if (node.empty() || node == "learner") export_and_serve(*trainer, argv[1]);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
