#pragma once

// JSON for files and peers. docs/limits.md lists the limits on what is read.

#include <cstdint>
#include <iosfwd>
#include <optional>
#include <string>
#include <string_view>

#include <nlohmann/json_fwd.hpp>

namespace troupe {

constexpr size_t json_line_limit = 16'000'000;
/// Every count that is read is smaller, so adding to one cannot overflow.
constexpr int64_t count_limit = int64_t{1} << 62;

/// Throws `Error` unless the text is JSON within the limits on depth and memory, which are checked before
/// anything is built. Its time is linear, which that of nlohmann's parser with a callback is not.
nlohmann::json parse_json(std::string_view text, size_t depth_limit = 64);

/// Throws `Error`, naming the field, unless the value is a whole number from 0 to below `count_limit`.
int64_t count_from_json(const nlohmann::json& value, std::string_view field);

/// The value on the next line: null if the line is blank, and *discarded* if it is past `json_line_limit` or
/// `parse_json` refuses it. Nothing at the end. The stream's `eof()` tells of a line without its newline.
std::optional<nlohmann::json> read_json_line(std::istream& in);

/// On one line. Users' text may be any bytes, so what is not UTF-8 is replaced, and nothing is thrown.
template <class Json>
std::string json_text(const Json& value) {
  return value.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace troupe
