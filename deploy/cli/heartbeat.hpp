#pragma once

// systemd's watchdog protocol, which `troupe cluster` speaks too: datagrams to `NOTIFY_SOCKET`, well
// within every `WATCHDOG_USEC`.

#include <thread>

namespace troupe::cli {

/// Tells the supervisor, if there is one, that this process is not frozen, for as long as this lasts.
class Heartbeat {
 public:
  Heartbeat();

 private:
  std::jthread thread_;
};

}  // namespace troupe::cli
