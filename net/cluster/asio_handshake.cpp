#include "net/cluster/asio_handshake.hpp"

#include <boost/endian/buffers.hpp>

#include "core/support/json.hpp"

namespace troupe::net {
namespace {

constexpr std::string_view magic = "TROUPE\r\n";
constexpr size_t message_limit = 16'000'000;

using Length = boost::endian::big_uint32_buf_t;

enum class Mode : uint8_t { clear, certificates, encrypted };

/// What each side sends first, in the clear. Its layout must never change.
struct Opening {
  std::array<char, 8> magic{};
  Length version{protocol_version};
  Length tls{0};
  Digest nonce{};
};

Opening as_opening(const std::string& bytes) {
  Opening opening;
  std::ranges::copy(bytes, reinterpret_cast<char*>(&opening));
  return opening;
}

/// Returns whether the link uses TLS.
bool compare_openings(const std::string& own, const std::string& theirs) {
  const Opening opening = as_opening(theirs);
  const uint32_t own_mode = as_opening(own).tls.value(), mode = opening.tls.value();
  const bool tls = own_mode == static_cast<uint32_t>(Mode::certificates);
  if (opening.version.value() != protocol_version) {
    fail<Refusal>("it speaks protocol version {} and this node speaks {}; run the same Troupe on both",
                  opening.version.value(), protocol_version);
  }
  if ((mode == static_cast<uint32_t>(Mode::certificates)) != tls)
    fail<Refusal>("cluster.tls is set {}; set it on all nodes or none",
                  tls ? "here and not there" : "there and not here");
  return own_mode != 0 || mode != 0;
}

void forbid_resumption(asio::ssl::context& context) {
  SSL_CTX_set_session_cache_mode(context.native_handle(), SSL_SESS_CACHE_OFF);
  SSL_CTX_set_num_tickets(context.native_handle(), 0);
}

std::unique_ptr<asio::ssl::context> tls_on_new_key() {
  auto context = std::make_unique<asio::ssl::context>(asio::ssl::context::tlsv13);
  const std::unique_ptr<EVP_PKEY, void (*)(EVP_PKEY*)> key(EVP_PKEY_Q_keygen(nullptr, nullptr, "EC", "P-256"),
                                                           EVP_PKEY_free);
  const std::unique_ptr<X509, void (*)(X509*)> certificate(X509_new(), X509_free);
  X509* own = certificate.get();
  if (!key || !own || !X509_gmtime_adj(X509_getm_notBefore(own), 0) ||
      !X509_gmtime_adj(X509_getm_notAfter(own), 0) || X509_set_pubkey(own, key.get()) != 1 ||
      X509_sign(own, key.get(), EVP_sha256()) == 0 ||
      SSL_CTX_use_cert_and_key(context->native_handle(), own, key.get(), nullptr, 1) != 1)
    fail("OpenSSL cannot make a key for the links");
  forbid_resumption(*context);
  return context;
}

bool is_tls_error(const boost::system::system_error& error) {
  return error.code().category() == asio::error::get_ssl_category();
}

}  // namespace

std::unique_ptr<asio::ssl::context> load_tls(const fs::path& folder, std::string_view key, bool mutual) {
  auto context = std::make_unique<asio::ssl::context>(asio::ssl::context::tlsv13);
  // Without this, OpenSSL would ask the terminal for the password of an encrypted key.
  context->set_password_callback([](size_t, auto) { return std::string(); });
  fs::path file;
  const auto existing = [&](const char* name) {
    const File readable(file = folder / name, File::Mode::read);
    return file.string();
  };
  try {
    if (mutual) context->load_verify_file(existing("ca.crt"));
    context->use_certificate_chain_file(existing("tls.crt"));
    context->use_private_key_file(existing("tls.key"), asio::ssl::context::pem);
  } catch (const boost::system::system_error& error) {
    fail<UsageError>("{}: cannot use {}: {}", key, file.string(), error.code().message());
  } catch (const Error& error) {
    fail<UsageError>("{}: {}", key, error.what());
  }
  if (SSL_CTX_check_private_key(context->native_handle()) != 1)
    fail<UsageError>("{}: {} is not the key of tls.crt", key, file.string());
  if (mutual) context->set_verify_mode(asio::ssl::verify_peer | asio::ssl::verify_fail_if_no_peer_cert);
  forbid_resumption(*context);
  return context;
}

Protection::Protection(const fs::path& tls_folder, bool encrypt)
    : has_certificates(!tls_folder.empty()),
      encrypts(encrypt),
      context(has_certificates ? load_tls(tls_folder) : tls_on_new_key()) {}

std::string Channel::own_opening(const Protection& protection) const {
  const tcp::socket& socket = visit->socket;
  const bool is_distant = socket.local_endpoint().address() != socket.remote_endpoint().address();
  Opening opening;
  std::ranges::copy(magic, opening.magic.begin());
  opening.tls = static_cast<uint32_t>(protection.has_certificates         ? Mode::certificates
                                      : protection.encrypts && is_distant ? Mode::encrypted
                                                                          : Mode::clear);
  fill_at_random(opening.nonce);
  return {reinterpret_cast<const char*>(&opening), sizeof opening};
}

std::string Channel::binding(const Protection& protection) {
  if (!tls || protection.has_certificates) return {};
  constexpr std::string_view label = "EXPORTER-Channel-Binding";
  Digest bytes{};
  if (SSL_export_keying_material(tls->native_handle(), bytes.data(), bytes.size(), label.data(), label.size(),
                                 nullptr, 0, 0) != 1)
    fail<Refusal>("its TLS session cannot be bound to the secret");
  return {bytes.begin(), bytes.end()};
}

awaitable<void> Channel::open_as_caller(const Secret& secret, const Protection& protection,
                                        std::string host) {
  const std::string own = own_opening(protection);
  co_await write(asio::buffer(own));
  const std::string theirs = co_await read_opening();
  const bool uses_tls = compare_openings(own, theirs);
  Digest proof{};
  try {
    if (uses_tls) {
      X509_VERIFY_PARAM* check =
          SSL_get0_param(tls.emplace(visit->socket, *protection.context).native_handle());
      if (X509_VERIFY_PARAM_set1_ip_asc(check, host.c_str()) != 1)
        X509_VERIFY_PARAM_set1_host(check, host.c_str(), 0);
      co_await tls->async_handshake(asio::ssl::stream_base::client, use_awaitable);
    }
    proof = secret.sign("caller" + own + theirs + binding(protection));
    // Under TLS 1.3, this is where a caller learns that its own certificate was turned down.
    co_await write(asio::buffer(proof));
    co_await read(asio::buffer(proof));
  } catch (const boost::system::system_error& error) {
    if (!is_tls_error(error) || !protection.has_certificates) throw;
    const long verdict = SSL_get_verify_result(tls->native_handle());
    if (verdict != X509_V_OK)
      fail<Refusal>("its certificate is not valid: {}", X509_verify_cert_error_string(verdict));
    fail<Refusal>("it does not accept this node's certificate: {}", error.code().message());
  }
  if (!secret.verify("listener" + own + theirs + binding(protection), proof))
    fail<Refusal>("it has a different secret");
}

awaitable<void> Channel::open_as_listener(const Secret& secret, const Protection& protection) {
  const std::string theirs = co_await read_opening();
  const std::string own = own_opening(protection);
  co_await write(asio::buffer(own));
  std::string objection;
  if (compare_openings(own, theirs)) {
    boost::system::error_code error;
    co_await tls.emplace(visit->socket, *protection.context)
        .async_handshake(asio::ssl::stream_base::server, asio::redirect_error(use_awaitable, error));
    if (error) objection = "TLS failed: " + error.message();
  }
  if (!objection.empty()) {
    // Closing over unread bytes would reset the connection, and the caller would never see the alert.
    std::array<char, 4096> unread{};
    boost::system::error_code closed;
    for (int i = 0; i < 16 && !closed; ++i)
      co_await visit->socket.async_read_some(asio::buffer(unread),
                                             asio::redirect_error(use_awaitable, closed));
    throw Refusal(objection);
  }
  Digest proof{};
  co_await read(asio::buffer(proof));
  // A stranger gets nothing that was computed from the secret.
  const bool known = secret.verify("caller" + theirs + own + binding(protection), proof);
  proof = known ? secret.sign("listener" + theirs + own + binding(protection)) : Digest();
  co_await write(asio::buffer(proof));
  if (!known) fail<Refusal>("it has a different secret");
}

awaitable<void> Channel::send(nlohmann::json message) {
  const std::string text = json_text(message);
  const Length length(static_cast<uint32_t>(text.size()));
  co_await write(asio::buffer(&length, sizeof length));
  co_await write(asio::buffer(text));
}

awaitable<nlohmann::json> Channel::receive() {
  Length length{0};
  co_await read(asio::buffer(&length, sizeof length));
  if (length.value() > message_limit)
    fail<Refusal>("its first message is longer than {} bytes", message_limit);
  std::string text(length.value(), ' ');
  co_await read(asio::buffer(text));
  try {
    co_return parse_json(text);
  } catch (const Error& error) {
    fail<Refusal>("its first message cannot be read: {}", error.what());
  }
}

awaitable<void> Channel::read(asio::mutable_buffer into) {
  if (tls) {
    co_await asio::async_read(*tls, into, use_awaitable);
  } else {
    co_await asio::async_read(visit->socket, into, use_awaitable);
  }
}

awaitable<void> Channel::write(asio::const_buffer bytes) {
  if (tls) {
    co_await asio::async_write(*tls, bytes, use_awaitable);
  } else {
    co_await asio::async_write(visit->socket, bytes, use_awaitable);
  }
}

awaitable<std::string> Channel::read_opening() {
  std::string opening(sizeof(Opening), ' ');
  co_await read(asio::buffer(opening.data(), magic.size()));
  if (!opening.starts_with(magic)) fail<Refusal>("it is not a Troupe node");
  co_await read(asio::buffer(opening) + magic.size());
  co_return opening;
}

}  // namespace troupe::net
