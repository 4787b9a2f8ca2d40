#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <string_view>

struct XXH3_state_s;

namespace troupe {

/// The 128-bit XXH3 hash of all the bytes added, as `xxh128sum` prints it. It finds damage, not
/// forgery.
class Checksum {
 public:
  Checksum();

  Checksum& add(std::span<const std::byte> bytes);
  Checksum& add(std::string_view text) { return add(std::as_bytes(std::span(text))); }
  std::string hex() const;

 private:
  std::unique_ptr<XXH3_state_s, void (*)(XXH3_state_s*)> state_;
};

}  // namespace troupe
