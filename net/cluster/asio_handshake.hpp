#pragma once

// The start of every connection to a node. docs/security.md describes the bytes.

#include "net/asio_reactor.hpp"
#include "net/cluster/switchboard.hpp"

namespace troupe::net {

/// Throws `UsageError`, naming the setting and the file, unless the folder has a usable `tls.crt` and
/// `tls.key`, and for `mutual` TLS a `ca.crt`.
std::unique_ptr<asio::ssl::context> load_tls(const fs::path& folder, std::string_view key = "cluster.tls",
                                             bool mutual = true);

/// How a node's links are protected.
struct Protection {
  /// With a folder of certificates, every link uses them. Otherwise, if it should `encrypt`, those between
  /// two addresses do so.
  Protection(const fs::path& tls_folder, bool encrypt);

  bool has_certificates;
  bool encrypts;
  /// Without certificates, on a key that nobody vouches for: the proofs of the secret are bound to its
  /// sessions.
  std::unique_ptr<asio::ssl::context> context;
};

/// A connection, through TLS once that has begun.
class Channel {
 public:
  explicit Channel(std::shared_ptr<Visit> given) : visit(std::move(given)) {}

  /// Each returns once the other side has proved that it knows the secret. They throw `Refusal` where
  /// trying again would not help.
  awaitable<void> open_as_caller(const Secret& secret, const Protection& protection, std::string host);
  awaitable<void> open_as_listener(const Secret& secret, const Protection& protection);

  awaitable<void> send(nlohmann::json message);
  awaitable<nlohmann::json> receive();
  awaitable<void> read(asio::mutable_buffer into);
  awaitable<void> write(asio::const_buffer bytes);

  std::shared_ptr<Visit> visit;
  std::optional<asio::ssl::stream<tcp::socket&>> tls;

 private:
  awaitable<std::string> read_opening();
  std::string own_opening(const Protection& protection) const;
  /// What only the two ends of a session without certificates know.
  std::string binding(const Protection& protection);
};

}  // namespace troupe::net
