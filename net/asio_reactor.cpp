#include "net/asio_reactor.hpp"

#include <deque>

#include <fcntl.h>

#include "core/support/error.hpp"

namespace troupe::net {
namespace {

auto duration_of(double seconds) {
  return std::chrono::duration_cast<asio::steady_timer::duration>(std::chrono::duration<double>(seconds));
}

awaitable<void> accept_visits(Reactor& reactor, tcp::acceptor acceptor,
                              std::function<awaitable<void>(std::shared_ptr<Visit>)> serve) {
  std::deque<std::weak_ptr<Visit>> visits;
  while (true) {
    boost::system::error_code error;
    tcp::socket socket = co_await acceptor.async_accept(asio::redirect_error(use_awaitable, error));
    std::erase_if(visits, [](const std::weak_ptr<Visit>& weak) {
      const auto visit = weak.lock();
      return !visit || !visit->on_trial();
    });
    // The usual error is that descriptors have run out.
    if ((error && !visits.empty()) || visits.size() >= Reactor::most_visits) visits.front().lock()->expire();
    if (error) {
      co_await sleep_for(0.02);
      continue;
    }
    prepare(socket);
    auto visit = Visit::begin(std::move(socket), Reactor::visit_seconds);
    visits.push_back(visit);
    reactor.spawn(serve(std::move(visit)));
  }
}

}  // namespace

std::shared_ptr<Visit> Visit::begin(tcp::socket socket, double seconds) {
  auto visit = std::make_shared<Visit>(std::move(socket));
  visit->timer_.expires_after(duration_of(seconds));
  visit->timer_.async_wait([weak = visit->weak_from_this()](const boost::system::error_code& cancelled) {
    if (const auto late = weak.lock(); late && !cancelled && late->on_trial()) late->expire();
  });
  return visit;
}

void Visit::reprieve() {
  reprieved_ = true;
  timer_.cancel();
}

void Visit::expire() {
  expired_ = true;
  boost::system::error_code ignored;
  ignored = socket.close(ignored);
}

Reactor::Reactor() : thread_([this] { context_.run(); }) {}

Reactor::~Reactor() {
  context_.stop();
  thread_.join();
}

void Reactor::listen(const Address& address, std::function<awaitable<void>(std::shared_ptr<Visit>)> serve) {
  try {
    const auto endpoints = tcp::resolver(context_).resolve(address.host, std::to_string(address.port));
    tcp::acceptor acceptor(context_, *endpoints.begin());
    ::fcntl(acceptor.native_handle(), F_SETFD, FD_CLOEXEC);
    spawn(accept_visits(*this, std::move(acceptor), std::move(serve)));
  } catch (const boost::system::system_error& error) {
    fail<UsageError>("cannot listen on {}: {}", address.text(), error.code().message());
  }
}

awaitable<void> sleep_for(double seconds) {
  asio::steady_timer timer(co_await asio::this_coro::executor, duration_of(seconds));
  co_await timer.async_wait(use_awaitable);
}

void prepare(tcp::socket& socket) {
  boost::system::error_code ignored;
  ignored = socket.set_option(tcp::no_delay(true), ignored);
  ::fcntl(socket.native_handle(), F_SETFD, FD_CLOEXEC);
}

}  // namespace troupe::net
