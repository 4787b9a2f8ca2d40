#pragma once

// systemd's watchdog protocol, which `troupe cluster` speaks too: datagrams to `NOTIFY_SOCKET`, well
// within every `WATCHDOG_USEC`.

#include <functional>
#include <string_view>
#include <thread>

namespace troupe::cli {

constexpr std::string_view alive_message = "READY=1\nWATCHDOG=1";
/// The process is about to replace its program, which takes as long as starting did.
constexpr std::string_view reloading_message = "RELOADING=1";

/// Does nothing if there is no supervisor.
void notify_supervisor(std::string_view message);

/// Tells the supervisor that this process is not frozen, for as long as this lasts and `healthy` holds.
class Heartbeat {
 public:
  explicit Heartbeat(std::function<bool()> healthy = [] { return true; });

 private:
  std::jthread thread_;
};

}  // namespace troupe::cli
