#include "core/support/journal.hpp"

namespace troupe {

void Journal::add(std::string_view record) {
  if (waiting_.size() < most_waiting_bytes) waiting_ += record;
  catch_up();
}

const std::string& Journal::catch_up() {
  error_.clear();
  try {
    while (!waiting_.empty()) waiting_.erase(0, file_.write_some(std::as_bytes(std::span(waiting_))));
  } catch (const Error& error) {
    error_ = error.what();
  }
  return error_;
}

}  // namespace troupe
