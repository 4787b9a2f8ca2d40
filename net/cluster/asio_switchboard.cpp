#include <set>

#include <fcntl.h>
#include <netinet/tcp.h>

#include "core/support/stopwatch.hpp"
#include "net/cluster/asio_handshake.hpp"

namespace troupe::net {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Hello, purpose, from, to, settings, words)
NLOHMANN_JSON_SERIALIZE_ENUM(Reply::Verdict, {{Reply::Verdict::never, "never"},
                                              {Reply::Verdict::later, "later"},
                                              {Reply::Verdict::answer, "answer"},
                                              {Reply::Verdict::link, "link"}})
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Reply, verdict, text)

namespace {

using LocalSocket = asio::local::stream_protocol::socket;

constexpr double call_seconds = 5;

/// Our own descriptor of a link's socket, by which it is watched and cut whoever reads it.
struct Tap {
  Tap(int socket, std::set<int>& all) : descriptor(::fcntl(socket, F_DUPFD_CLOEXEC, 0)), all(all) {
    if (descriptor < 0) fail("there are no descriptors left");
    all.insert(descriptor);
  }
  Tap(const Tap&) = delete;
  ~Tap() {
    all.erase(descriptor);
    ::close(descriptor);
  }

  int descriptor;
  std::set<int>& all;
};

/// CAF's own timeout counts whole messages, so it would drop a link that is only slow. This counts bytes.
awaitable<void> watch(std::shared_ptr<Tap> tap, double timeout_seconds) {
  for (double awake = 0;;) {
    const Stopwatch slept;
    co_await sleep_for(0.2);
    // After this process was suspended, the other may have been too, and gets its time afresh.
    awake = slept.seconds() > 1 ? 0 : awake + slept.seconds();
    tcp_info info{};
    socklen_t size = sizeof info;
    if (::getsockopt(tap->descriptor, IPPROTO_TCP, TCP_INFO, &info, &size) != 0 ||
        info.tcpi_state != TCP_ESTABLISHED)
      co_return;
    if (info.tcpi_last_data_recv > 1000 * timeout_seconds && awake > timeout_seconds) break;
  }
  const linger discard_unsent{1, 0};
  ::setsockopt(tap->descriptor, SOL_SOCKET, SO_LINGER, &discard_unsent, sizeof discard_unsent);
  ::shutdown(tap->descriptor, SHUT_RDWR);
}

/// Joins a TLS stream to the socket pair whose other end CAF has.
struct Tunnel {
  std::shared_ptr<Channel> channel;
  LocalSocket inner;
};

template <class From, class To>
awaitable<void> relay(std::shared_ptr<Tunnel> tunnel, From& from, To& to) {
  std::vector<char> buffer(1 << 16);
  boost::system::error_code error;
  auto noting_errors = asio::redirect_error(use_awaitable, error);
  while (!error) {
    const size_t count = co_await from.async_read_some(asio::buffer(buffer), noting_errors);
    if (!error) co_await asio::async_write(to, asio::buffer(buffer, count), noting_errors);
  }
  ::shutdown(tunnel->inner.native_handle(), SHUT_RDWR);
  ::shutdown(tunnel->channel->visit->socket.native_handle(), SHUT_RDWR);
}

}  // namespace

class Switchboard::Lines {
 public:
  Lines(Secret secret, const fs::path& tls_folder, bool encrypt, double timeout_seconds, Log log)
      : secret_(std::move(secret)),
        protection_(tls_folder, encrypt),
        timeout_seconds_(timeout_seconds),
        log_(std::move(log)) {}

  void listen(const Address& address, Operator answering) {
    operator_ = std::move(answering);
    net::listen(reactor_.context(), address,
                [this](std::shared_ptr<Visit> visit) { return answer(std::move(visit)); });
  }

  Call call(const Address& address, const Hello& hello) {
    return asio::co_spawn(reactor_.context(), dial(address, hello), asio::use_future).get();
  }

  void cut_links() {
    const auto cut = [this] {
      for (const int descriptor : taps_) ::shutdown(descriptor, SHUT_RDWR);
    };
    asio::post(reactor_.context(), asio::use_future(cut)).get();
  }

 private:
  awaitable<void> answer(std::shared_ptr<Visit> visit) {
    boost::system::error_code gone;
    const std::string caller = visit->socket.remote_endpoint(gone).address().to_string();
    const auto channel = std::make_shared<Channel>(std::move(visit));
    try {
      co_await channel->open_as_listener(secret_, protection_);
      const nlohmann::json said = co_await channel->receive();
      const auto hello = said.get<Hello>();
      const Reply reply = operator_.decide(hello);
      co_await channel->send(reply);
      if (reply.verdict == Reply::Verdict::link) operator_.take_link(hand_over(channel));
      if (reply.verdict == Reply::Verdict::never)
        log_(Severity::warning,
             fmt::format("refused {}: {}", hello.from.empty() ? "a call" : "the node " + hello.from,
                         reply.text));
    } catch (const Refusal& refusal) {
      note_stranger(caller, refusal.what());
    }
  }

  /// Anybody can cause these, so they must not be able to flood the log.
  void note_stranger(const std::string& caller, const char* reason) {
    if (strangers_++ >= 10 && since_stranger_.seconds() < 60) return;
    since_stranger_.lap();
    log_(Severity::warning,
         fmt::format("refused a connection from {} ({} so far): {}", caller, strangers_, reason));
  }

  awaitable<Call> dial(Address address, Hello hello) {
    const auto visit = Visit::begin(tcp::socket(reactor_.context()), call_seconds);
    const auto channel = std::make_shared<Channel>(visit);
    try {
      tcp::resolver resolver(reactor_.context());
      const std::string port = std::to_string(address.port);
      const auto endpoints = co_await resolver.async_resolve(address.host, port, use_awaitable);
      if (visit->expired()) fail("its name took too long to resolve");
      co_await asio::async_connect(visit->socket, endpoints, use_awaitable);
      // On loopback, a port that nobody listens on can be given to the very socket that dials it.
      if (visit->socket.local_endpoint() == visit->socket.remote_endpoint()) fail("Connection refused");
      prepare(visit->socket);
      co_await channel->open_as_caller(secret_, protection_, address.host);
      co_await channel->send(hello);
      const nlohmann::json said = co_await channel->receive();
      const auto reply = said.get<Reply>();
      if (reply.verdict == Reply::Verdict::never) throw Refusal(reply.text);
      if (reply.verdict == Reply::Verdict::later) throw Error(reply.text);
      co_return Call{reply.text, reply.verdict == Reply::Verdict::link ? hand_over(channel) : -1};
    } catch (const boost::system::system_error& error) {
      throw Error(visit->expired() ? fmt::format("no answer within {} s", call_seconds)
                                   : error.code().message());
    } catch (const nlohmann::json::exception& error) {
      fail<Refusal>("its answer is not well formed: {}", error.what());
    }
  }

  int hand_over(const std::shared_ptr<Channel>& channel) {
    tcp::socket& socket = channel->visit->socket;
    channel->visit->reprieve();
    reactor_.spawn(watch(std::make_shared<Tap>(socket.native_handle(), taps_), timeout_seconds_));
    if (!channel->tls) return socket.release();
    std::array<int, 2> pair{};
    if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, pair.data()) != 0)
      fail("there are no descriptors left");
    const auto tunnel = std::make_shared<Tunnel>(
        Tunnel{channel, LocalSocket(reactor_.context(), asio::local::stream_protocol(), pair[0])});
    reactor_.spawn(relay(tunnel, *channel->tls, tunnel->inner));
    reactor_.spawn(relay(tunnel, tunnel->inner, *channel->tls));
    return pair[1];
  }

  Secret secret_;
  Protection protection_;
  double timeout_seconds_;
  Log log_;
  Operator operator_;
  std::set<int> taps_;
  int64_t strangers_ = 0;
  Stopwatch since_stranger_;
  Reactor reactor_;  ///< Last, so that its coroutines end before what they use.
};

Switchboard::Switchboard(Secret secret, const fs::path& tls_folder, bool encrypt, double timeout_seconds,
                         Log log)
    : lines_(
          std::make_unique<Lines>(std::move(secret), tls_folder, encrypt, timeout_seconds, std::move(log))) {}

Switchboard::~Switchboard() = default;

void Switchboard::listen(const Address& address, Operator answering) {
  lines_->listen(address, std::move(answering));
}

Switchboard::Call Switchboard::call(const Address& address, const Hello& hello) {
  return lines_->call(address, hello);
}

void Switchboard::cut_links() {
  lines_->cut_links();
}

}  // namespace troupe::net
