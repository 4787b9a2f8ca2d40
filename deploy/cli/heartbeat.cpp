#include "deploy/cli/heartbeat.hpp"

#include <algorithm>
#include <condition_variable>
#include <csignal>

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

namespace troupe::cli {

void notify_supervisor(std::string_view message) {
  const char* given = std::getenv("NOTIFY_SOCKET");
  const std::string_view name = given ? given : "";
  sockaddr_un address{AF_UNIX, {}};
  if (name.empty() || name.size() >= sizeof address.sun_path) return;
  std::ranges::copy(name, address.sun_path);
  if (name.starts_with('@')) address.sun_path[0] = 0;
  const int socket = ::socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
  ::sendto(socket, message.data(), message.size(), 0, reinterpret_cast<const sockaddr*>(&address),
           static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + name.size()));
  ::close(socket);
}

Heartbeat::Heartbeat(std::function<bool()> healthy) {
  if (!std::getenv("NOTIFY_SOCKET")) return;
  const char* limit = std::getenv("WATCHDOG_USEC");
  const std::chrono::microseconds period(
      std::clamp((limit ? std::strtoll(limit, nullptr, 10) : 0) / 8, 100'000LL, 1'000'000LL));
  // Signals are for the other threads.
  sigset_t all;
  sigset_t previous;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, &previous);
  thread_ = std::jthread([period, healthy = std::move(healthy)](const std::stop_token& stop) {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any until_stopped;
    while (!stop.stop_requested()) {
      if (healthy()) notify_supervisor(alive_message);
      until_stopped.wait_for(lock, stop, period, [] { return false; });
    }
  });
  pthread_sigmask(SIG_SETMASK, &previous, nullptr);
}

}  // namespace troupe::cli
