// The troupe command, with the callback `test:faults`. Files in the folder `TROUPE_FAULTS` control it:
// `brake` slows every step, and `PID.ROLE.throw` or `PID.ROLE.hang` strikes one actor of that process.

#include <cstdlib>
#include <thread>

#include <unistd.h>

#include "core/learning/callbacks.hpp"
#include "core/support/files.hpp"
#include "deploy/cli/main.hpp"

namespace troupe {
namespace {

class Faults final : public Callbacks {
 public:
  void on_episode_step(const EpisodeView& /*episode*/, Metrics& /*metrics*/) override {
    if (fs::exists(folder_ / "brake")) std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }

  void on_sample_end(std::span<const Batch> /*trajectories*/, Metrics& /*metrics*/) override {
    obey("worker");
  }
  void on_learn_on_batch(const BatchView& /*batch*/, Metrics& /*metrics*/) override { obey("learner"); }
  void on_train_result(Report& /*report*/) override { obey("coordinator"); }

 private:
  void obey(const char* role) const {
    const auto ordered = [&](const char* fault) {
      return fs::remove(folder_ / fmt::format("{}.{}.{}", ::getpid(), role, fault));
    };
    if (ordered("throw")) fail("the test broke this {}", role);
    if (ordered("hang")) std::this_thread::sleep_for(std::chrono::hours(24));
  }

  fs::path folder_ = std::getenv("TROUPE_FAULTS");
};

const bool registered = register_callbacks<Faults>("test:faults", "Slows, breaks or hangs actors on demand.");

}  // namespace
}  // namespace troupe

int main(int argc, char** argv) {
  std::quick_exit(troupe::main(argc, argv));
}
