#pragma once

#include <array>
#include <optional>
#include <span>
#include <string>

#include "core/support/files.hpp"

namespace troupe::net {

using Digest = std::array<unsigned char, 32>;

/// What the parties to a connection prove to each other that they know. It has no printed form.
class Secret {
 public:
  static constexpr const char* variable = "TROUPE_SECRET";
  static constexpr size_t least_bytes = 16;

  /// From `file` if that is given, else from `TROUPE_SECRET`, else from `fallback` if that exists.
  /// Space around it and a BOM are no part of it. Throws `UsageError` if it is unreadable or too short.
  static std::optional<Secret> find(const fs::path& file, const fs::path& fallback);
  /// Writes a new one to a file that only its owner can read.
  static void make(const fs::path& file);

  /// HMAC-SHA256.
  Digest sign(std::string_view message) const;
  /// In constant time.
  bool verify(std::string_view message, const Digest& digest) const;

 private:
  Secret(std::string_view text, const std::string& origin);

  std::string bytes_;
};

void fill_at_random(std::span<unsigned char> bytes);

}  // namespace troupe::net
