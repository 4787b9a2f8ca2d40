#include "deploy/cli/heartbeat.hpp"

#include <algorithm>
#include <condition_variable>
#include <csignal>
#include <string>

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

namespace troupe::cli {
namespace {

void beat(const std::stop_token& stop, const std::string& name, std::chrono::microseconds period) {
  sockaddr_un address{AF_UNIX, {}};
  if (name.size() >= sizeof address.sun_path) return;
  std::ranges::copy(name, address.sun_path);
  if (name.starts_with('@')) address.sun_path[0] = 0;
  const auto size = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + name.size());
  const int socket = ::socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
  constexpr std::string_view alive = "READY=1\nWATCHDOG=1";
  std::mutex mutex;
  std::unique_lock lock(mutex);
  for (std::condition_variable_any never; !stop.stop_requested();
       never.wait_for(lock, stop, period, [] { return false; }))
    ::sendto(socket, alive.data(), alive.size(), 0, reinterpret_cast<const sockaddr*>(&address), size);
  ::close(socket);
}

}  // namespace

Heartbeat::Heartbeat() {
  const char* name = std::getenv("NOTIFY_SOCKET");
  if (!name) return;
  const char* limit = std::getenv("WATCHDOG_USEC");
  const std::chrono::microseconds period(
      std::clamp((limit ? std::atoll(limit) : 0) / 8, 100'000LL, 1'000'000LL));
  // Signals are for the other threads.
  sigset_t all;
  sigset_t previous;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, &previous);
  thread_ = std::jthread(beat, std::string(name), period);
  pthread_sigmask(SIG_SETMASK, &previous, nullptr);
}

}  // namespace troupe::cli
