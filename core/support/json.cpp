#include "core/support/json.hpp"

#include <cmath>
#include <istream>

#include <nlohmann/json.hpp>

#include "core/support/error.hpp"
#include "core/support/text.hpp"

namespace troupe {
namespace {

using nlohmann::json;

constexpr size_t parsed_limit = 1'000'000'000;
/// About what a list, an object, a key or a string takes on the heap, beside its contents.
constexpr size_t node_bytes = 80;

void check_size(std::string_view text, size_t depth_limit) {
  size_t depth = 0;
  size_t bytes = 0;
  bool in_string = false;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (in_string) {
      in_string = c != '"';
      if (c == '\\') ++i;
      ++bytes;
    } else if (c == '"') {
      in_string = true;
      bytes += node_bytes;
    } else if (c == '[' || c == '{') {
      if (++depth > depth_limit) fail("it nests deeper than the limit of {}", depth_limit);
      bytes += node_bytes;
    } else if (c == ']' || c == '}') {
      if (depth > 0) --depth;
    } else if (c == ',') {
      bytes += sizeof(json);
    }
  }
  if (bytes > parsed_limit) fail("it would take more memory than the limit of {}", byte_size(parsed_limit));
}

}  // namespace

json parse_json(std::string_view text, size_t depth_limit) {
  check_size(text, depth_limit);
  try {
    return json::parse(text);
  } catch (const json::exception& error) {
    // It quotes the whole token at which it stopped.
    fail("it is not JSON ({})", std::string_view(error.what()).substr(0, 200));
  }
}

int64_t count_from_json(const json& value, std::string_view field) {
  const double number = value.is_number() ? value.get<double>() : -1;
  if (number < 0 || number >= static_cast<double>(count_limit) || number != std::floor(number))
    fail("{} must be a whole number, at least 0 and below 2^62", in_quotes(field));
  return value.get<int64_t>();
}

std::optional<json> read_json_line(std::istream& in) {
  std::string line;
  for (char c = 0; in.get(c) && c != '\n';) {
    if (line.size() <= json_line_limit) line += c;
  }
  if (!in && line.empty()) return std::nullopt;
  try {
    if (line.size() > json_line_limit) return json(json::value_t::discarded);
    return line.find_first_not_of(" \t\r") == std::string::npos ? json() : parse_json(line);
  } catch (const Error&) {
    return json(json::value_t::discarded);
  }
}

}  // namespace troupe
