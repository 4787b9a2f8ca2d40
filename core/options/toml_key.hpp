#pragma once

#include <algorithm>
#include <string>
#include <string_view>

namespace troupe {

/// A dotted key as TOML wants it: bare keys are ASCII, and a policy's name need not be. One with quotes is
/// left.
inline std::string toml_key(std::string_view key) {
  if (key.find_first_of("\"'") != std::string_view::npos) return std::string(key);
  std::string text;
  for (size_t start = 0; start <= key.size();) {
    const std::string_view part = key.substr(start, key.find('.', start) - start);
    const char* quote = std::ranges::any_of(part, [](unsigned char c) { return c >= 128; }) ? "\"" : "";
    text.append(start > 0 ? "." : "").append(quote).append(part).append(quote);
    start += part.size() + 1;
  }
  return text;
}

}  // namespace troupe
