#include "actors/coordinator/save_schedule.hpp"

namespace troupe {
namespace {

constexpr double full_disk_seconds = 60;

}  // namespace

bool SaveSchedule::is_due(double now, bool stranded) const {
  const int64_t every = stranded ? 1 : config_.checkpoint.every_env_steps.value_or(INT64_MAX);
  return asked_ > begun_ || (failures_ > 0 && now >= again_at_) ||
         tally_.seconds - saved_at_ >= config_.checkpoint.every_seconds ||
         tally_.env_steps / every > saved_at_steps_ / every;
}

void SaveSchedule::on_begun() {
  begun_ = asked_;
  saved_at_steps_ = tally_.env_steps;
}

void SaveSchedule::on_written(const std::string& error, double now) {
  saved_at_ = tally_.seconds;
  error_ = error;
  failures_ = error.empty() ? 0 : failures_ + 1;
  again_at_ = now + std::exp2(std::min<int64_t>(failures_, 8));
  if (error.empty()) safe_until_ = cut_at_;
}

bool SaveSchedule::waits_for_room(const std::string& error, double now, const Log& log) {
  if (!tells_of_no_space(error)) return false;
  if (!full_since_) {
    full_since_ = now;
    log(Severity::warning,
        fmt::format("waiting up to {} s for room for the last checkpoint: {}", full_disk_seconds, error));
  }
  last_again_at_ = now + 1;
  return now - *full_since_ < full_disk_seconds;
}

}  // namespace troupe
