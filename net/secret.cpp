#include "net/secret.hpp"

#include <cstdlib>

#include <fcntl.h>
#include <fmt/format.h>
#include <openssl/crypto.h>
#include <openssl/hmac.h>
#include <openssl/rand.h>
#include <unistd.h>

namespace troupe::net {

Secret::Secret(std::string_view text, const std::string& origin) {
  constexpr const char* space = " \t\r\n";
  if (text.starts_with("\xef\xbb\xbf")) text.remove_prefix(3);
  text.remove_prefix(std::min(text.find_first_not_of(space), text.size()));
  bytes_ = text.substr(0, text.find_last_not_of(space) + 1);
  if (bytes_.size() < least_bytes) {
    fail<UsageError>("the secret in {} is shorter than {} bytes; make one with `openssl rand -hex 32`",
                     origin, least_bytes);
  }
}

std::optional<Secret> Secret::find(const fs::path& file, const fs::path& fallback) {
  const char* given = std::getenv(variable);
  if (file.empty() && given && *given) return Secret(given, variable);
  std::error_code missing;
  if (file.empty() && !fs::exists(fallback, missing)) return std::nullopt;
  const fs::path& path = file.empty() ? fallback : file;
  std::string text;
  try {
    text = read_text(path, 4096);
  } catch (const Error& error) {
    fail<UsageError>("there is no secret: {}", error.what());
  }
  return Secret(text, path.string());
}

void Secret::make(const fs::path& file) {
  Digest bytes{};
  fill_at_random(bytes);
  fs::remove(file);
  // It is private before it holds anything.
  ::close(::open(file.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  File(file, File::Mode::overwrite).write(fmt::format("{:02x}\n", fmt::join(bytes, "")));
}

Digest Secret::sign(std::string_view message) const {
  Digest digest{};
  if (!HMAC(EVP_sha256(), bytes_.data(), static_cast<int>(bytes_.size()),
            reinterpret_cast<const unsigned char*>(message.data()), message.size(), digest.data(), nullptr)) {
    fail("OpenSSL cannot compute HMAC-SHA256");
  }
  return digest;
}

bool Secret::verify(std::string_view message, const Digest& digest) const {
  return CRYPTO_memcmp(sign(message).data(), digest.data(), digest.size()) == 0;
}

void fill_at_random(std::span<unsigned char> bytes) {
  if (RAND_bytes(bytes.data(), static_cast<int>(bytes.size())) != 1) fail("OpenSSL has no random numbers");
}

}  // namespace troupe::net
