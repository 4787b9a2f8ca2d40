#include "actors/coordinator/best_keeper.hpp"

#include "actors/checkpoint_writer.hpp"
#include "core/checkpoint/checkpoint_store.hpp"

namespace troupe {

BestKeeper::BestKeeper(CoordinatorActor::pointer self, const std::shared_ptr<const Folder>& run_folder,
                       Log log, std::function<void()> on_written)
    : self_(self),
      log_(std::move(log)),
      on_written_(std::move(on_written)),
      writer_(spawn_checkpoint_writer(self->system(), run_folder, 1, best_folder_name)) {}

BestKeeper::~BestKeeper() {
  caf::anon_send_exit(writer_, caf::exit_reason::user_shutdown);
}

void BestKeeper::save(BestPolicy& best, bool urgent) {
  if (writing_ || (urgent ? std::exchange(failed_urgently_, false) : since_written_.seconds() < 1)) return;
  std::optional<Checkpoint> unsaved = best.take_unsaved();
  if (!unsaved) return;
  writing_ = true;
  const auto done = [this, &best, urgent](const std::string& error) {
    writing_ = false;
    since_written_.lap();
    if (!error.empty() && !failing_)
      log_(Severity::warning, "the best policy was not saved, and any earlier one is kept: " + error);
    failing_ = !error.empty();
    failed_urgently_ = failing_ && urgent;
    if (failing_) best.on_not_saved();
    on_written_();
  };
  self_->request(writer_, caf::infinite, std::move(*unsaved))
      .then([done](const CheckpointWritten& written) { done(written.error); },
            [this, done](const caf::error& error) { done(reason_text(self_->system(), error)); });
}

}  // namespace troupe
