// Asynchronous PPO: IMPALA's data flow and V-trace, with PPO's clipped objective and minibatches.

#include "algorithms/impala/impala.hpp"

namespace troupe {
namespace {

class Appo final : public Impala {
 public:
  Appo() {
    batch_steps_per_worker_ = 256;
    learning_.clip = Schedule(0.3);
    learning_.epochs = 2;
    learning_.minibatch_size = 256;
  }

  void declare(Options& options) override {
    Impala::declare(options);
    learning_.declare_clipping(options);
  }
};

const bool registered = register_algorithm<Appo>("appo", "Asynchronous PPO, corrected by V-trace.");

}  // namespace
}  // namespace troupe
