#pragma once

#include <functional>
#include <thread>

#include "core/config/nodes.hpp"
#include "net/asio.hpp"

namespace troupe::net {

/// A socket that is closed at a deadline unless it is reprieved, which ends whatever waits on it.
class Visit : public std::enable_shared_from_this<Visit> {
 public:
  static std::shared_ptr<Visit> begin(tcp::socket socket, double seconds);
  explicit Visit(tcp::socket given) : socket(std::move(given)), timer_(socket.get_executor()) {}

  void reprieve();
  void expire();
  bool on_trial() const { return !reprieved_ && !expired_; }
  bool expired() const { return expired_; }

  tcp::socket socket;

 private:
  asio::steady_timer timer_;
  bool reprieved_ = false;
  bool expired_ = false;
};

/// One thread that runs coroutines until it is destroyed.
class Reactor {
 public:
  /// Strangers get this long to prove themselves, and only this many at once: the oldest makes room.
  static constexpr double visit_seconds = 10;
  static constexpr size_t most_visits = 256;

  Reactor();
  ~Reactor();

  asio::io_context& context() { return context_; }
  /// Whatever the task throws ends only the task.
  void spawn(awaitable<void> task) { asio::co_spawn(context_, std::move(task), asio::detached); }

  /// Throws `UsageError` if it cannot listen there.
  void listen(const Address& address, std::function<awaitable<void>(std::shared_ptr<Visit>)> serve);

 private:
  asio::io_context context_{1};
  asio::executor_work_guard<asio::io_context::executor_type> guard_{context_.get_executor()};
  std::thread thread_;
};

awaitable<void> sleep_for(double seconds);

/// Keeps a socket from the programs that this process starts, and its small messages from being delayed.
void prepare(tcp::socket& socket);

}  // namespace troupe::net
