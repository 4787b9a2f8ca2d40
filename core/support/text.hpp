#pragma once

#include <span>
#include <string>
#include <string_view>

namespace troupe {

bool equal_ignoring_case(std::string_view a, std::string_view b);

/// The candidate that the fewest edits turn `word` into; empty if there are none.
std::string nearest(std::string_view word, std::span<const std::string> candidates);

/// Whether one could be a slip for the other: they differ in a third of their letters at most, or one holds
/// the other.
bool is_near(std::string_view word, std::string_view candidate);

/// `; did you mean "NEAREST"?`, or nothing if none is near.
std::string suggestion(std::string_view word, std::span<const std::string> candidates);

/// `text` in double quotes, escaped so that it is one line and a valid TOML string.
std::string in_quotes(std::string_view text);

/// A file's name may be any bytes, and TOML and JSON hold only UTF-8. So each other byte is written as the
/// private character U+10FF00 plus its value, and `with_raw_bytes` takes that back.
std::string with_escaped_bytes(std::string_view text);
std::string with_raw_bytes(std::string_view text);

/// `"a", "b", "c"`.
std::string quoted_list(std::span<const std::string> items);

/// `1.5 MB`, in powers of 1,000.
std::string byte_size(double bytes);

/// `1,234,567`.
std::string with_commas(long long number);

std::string_view version();

}  // namespace troupe
