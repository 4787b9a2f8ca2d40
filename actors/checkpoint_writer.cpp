#include "actors/checkpoint_writer.hpp"

#include "core/checkpoint/checkpoint_store.hpp"

namespace troupe {
namespace {

class CheckpointWriter {
 public:
  using Handle = WriterActor;

  CheckpointWriter(Handle::pointer /*self*/, const fs::path& run_folder, size_t keep)
      : store_(run_folder), keep_(keep) {}

  Handle::behavior_type make_behavior() {
    return {[this](const Checkpoint& checkpoint) { return write(checkpoint); }};
  }

 private:
  CheckpointWritten write(const Checkpoint& checkpoint) const {
    try {
      store_.save(checkpoint, keep_);
      return {};
    } catch (const Error& error) {
      return {error.what()};
    }
  }

  CheckpointStore store_;
  size_t keep_;
};

}  // namespace

WriterActor spawn_checkpoint_writer(caf::actor_system& system, const fs::path& run_folder, size_t keep) {
  return spawn_actor<CheckpointWriter>(system, Placement::own_thread, run_folder, keep);
}

}  // namespace troupe
