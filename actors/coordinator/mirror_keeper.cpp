#include "actors/coordinator/mirror_keeper.hpp"

namespace troupe {
namespace {

constexpr double hurried_seconds = 60;
constexpr std::chrono::milliseconds busy_period{20};

class MirroringActor {
 public:
  using Handle = MirrorActor;

  MirroringActor(Handle::pointer self, CoordinatorActor coordinator, std::shared_ptr<const Folder> run,
                 const MirrorSettings& settings)
      : self_(self), coordinator_(std::move(coordinator)), mirror_(std::move(run), settings) {}

  Handle::behavior_type make_behavior() {
    self_->send(self_, Tick{});
    return {[this](const CopyRun& order) { mirror_.want(order); }, [this](Tick) { on_tick(); }};
  }

 private:
  void on_tick() {
    if (const auto outcome = mirror_.advance()) self_->send(coordinator_, *outcome);
    self_->delayed_send(self_, mirror_.busy() ? busy_period : tick_period, Tick{});
  }

  Handle::pointer self_;
  CoordinatorActor coordinator_;
  Mirror mirror_;
};

}  // namespace

MirrorKeeper::MirrorKeeper(CoordinatorActor::pointer self, const std::shared_ptr<const Folder>& run_folder,
                           const MirrorSettings& settings, double seconds, Log log)
    : self_(self),
      settings_(settings),
      log_(std::move(log)),
      actor_(spawn_actor<MirroringActor>(self->system(), Placement::own_thread, CoordinatorActor(self),
                                         run_folder, settings)),
      safe_until_(seconds) {
  copy({seconds});
}

MirrorKeeper::~MirrorKeeper() {
  caf::anon_send_exit(actor_, caf::exit_reason::user_shutdown);
}

void MirrorKeeper::copy(const CopyRun& order) {
  self_->send(actor_, order);
}

void MirrorKeeper::on_mirrored(const Mirrored& outcome) {
  if (outcome.error.empty()) {
    if (status_.failures > 0) log_(Severity::info, "the mirror has caught up");
    status_ = {};
    safe_until_ = outcome.copy.seconds;
    is_complete_ = outcome.copy.is_last;
    is_hopeless_ = false;
    return last_failing_.reset();
  }
  if (outcome.copy.is_last && !last_failing_) {
    last_failing_.emplace();
    if (!outcome.is_hopeless)
      log_(Severity::warning, "the run is saved here, and waits for its mirror: " + outcome.error);
  } else if (status_.failures == 0 || (outcome.is_hopeless && !is_hopeless_)) {
    log_(Severity::warning,
         fmt::format("the mirror {} falls behind, and training goes on: {}", settings_.place, outcome.error));
  }
  status_ = {.failures = status_.failures + 1, .error = outcome.error};
  is_hopeless_ = outcome.is_hopeless;
}

CheckpointStatus MirrorKeeper::status(double seconds) const {
  return {seconds - safe_until_, status_.failures, status_.error};
}

std::optional<std::string> MirrorKeeper::last_word(bool hurried) const {
  if (is_complete_) return "";
  const double patience =
      hurried ? std::min(hurried_seconds, settings_.patience_seconds) : settings_.patience_seconds;
  if (!last_failing_ || (!is_hopeless_ && last_failing_->seconds() < patience)) return std::nullopt;
  return fmt::format("the run is saved in its folder, but not in the mirror {}{}: {}", settings_.place,
                     is_hopeless_ ? "" : ", which --resume will try again", status_.error);
}

}  // namespace troupe
