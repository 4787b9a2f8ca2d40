#pragma once

#include <future>
#include <map>

#include "actors/embedding/steering.hpp"
#include "net/cluster/switchboard.hpp"

namespace troupe::net {

/// Takes an operator's orders on the coordinator's node. An order may outlast a call, so each gets a ticket,
/// and the caller asks after that. It belongs to the switchboard's thread.
class ControlDesk {
 public:
  ControlDesk(std::shared_ptr<Steering> steering, Log log)
      : steering_(std::move(steering)), log_(std::move(log)) {}
  ControlDesk(const ControlDesk&) = delete;
  /// Orders that still wait for the run fail.
  ~ControlDesk();

  /// The words are `pause`, `resume`, `checkpoint`, or `set` and its settings. The answer is the ticket.
  Reply take(const std::vector<std::string>& words);
  /// Empty until it has been carried out, and then JSON with any `error`, and whether that is of `usage`.
  Reply outcome(const std::string& ticket) const;

 private:
  void carry_out(const std::vector<std::string>& words) const;

  std::shared_ptr<Steering> steering_;
  Log log_;
  std::map<std::string, std::shared_future<std::string>> orders_;
  int64_t taken_ = 0;
};

}  // namespace troupe::net
