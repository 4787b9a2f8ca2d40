#include "core/support/text.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <numeric>
#include <utility>
#include <vector>

#include <boost/locale/utf.hpp>
#include <fmt/format.h>

namespace troupe {
namespace {

bool same_letter(unsigned char a, unsigned char b) {
  return std::tolower(a) == std::tolower(b);
}

size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> costs(b.size() + 1);
  std::iota(costs.begin(), costs.end(), 0);
  for (size_t i = 0; i < a.size(); ++i) {
    size_t diagonal = std::exchange(costs[0], i + 1);
    for (size_t j = 0; j < b.size(); ++j) {
      const size_t replace = diagonal + (same_letter(a[i], b[j]) ? 0 : 1);
      diagonal = std::exchange(costs[j + 1], std::min({replace, costs[j] + 1, costs[j + 1] + 1}));
    }
  }
  return costs.back();
}

using Utf8 = boost::locale::utf::utf_traits<char>;
constexpr uint32_t first_escape = 0x10ff00;

/// Calls `take` with each character's bytes and its number, which is 0 for a byte that is not UTF-8.
template <class Take>
void for_each_character(std::string_view text, Take take) {
  for (const char *at = text.data(), *end = at + text.size(); at != end;) {
    const char* next = at;
    const uint32_t number = Utf8::decode(next, end);
    const bool sound = boost::locale::utf::is_valid_codepoint(number);
    take(std::string_view(at, sound ? next : at + 1), sound ? number : 0);
    at = sound ? next : at + 1;
  }
}

}  // namespace

std::string with_escaped_bytes(std::string_view text) {
  std::string out;
  for_each_character(text, [&](std::string_view bytes, uint32_t number) {
    if (number > 0 || bytes[0] == 0) {
      out += bytes;
    } else {
      Utf8::encode(first_escape + static_cast<unsigned char>(bytes[0]), std::back_inserter(out));
    }
  });
  return out;
}

std::string with_raw_bytes(std::string_view text) {
  std::string out;
  for_each_character(text, [&](std::string_view bytes, uint32_t number) {
    number >= first_escape + 0x80 ? out += static_cast<char>(number - first_escape) : out += bytes;
  });
  return out;
}

bool equal_ignoring_case(std::string_view a, std::string_view b) {
  return std::ranges::equal(a, b, same_letter);
}

std::string nearest(std::string_view word, std::span<const std::string> candidates) {
  const auto best = std::ranges::min_element(
      candidates, {}, [&](const std::string& candidate) { return edit_distance(word, candidate); });
  return best == candidates.end() ? "" : *best;
}

bool is_near(std::string_view word, std::string_view candidate) {
  const size_t shorter = std::min(word.size(), candidate.size());
  const size_t longer = std::max(word.size(), candidate.size());
  const auto holds = [](std::string_view whole, std::string_view part) {
    return !std::ranges::search(whole, part, same_letter).empty();
  };
  return 3 * edit_distance(word, candidate) <= longer + 1 ||
         (shorter >= 4 && (holds(word, candidate) || holds(candidate, word)));
}

std::string suggestion(std::string_view word, std::span<const std::string> candidates) {
  word = word.substr(0, 100);
  std::vector<std::string> near;
  std::ranges::copy_if(candidates, std::back_inserter(near),
                       [&](const std::string& one) { return is_near(word, one); });
  return near.empty() ? "" : fmt::format("; did you mean {}?", in_quotes(nearest(word, near)));
}

std::string in_quotes(std::string_view text) {
  std::string out = "\"";
  for (const char c : text) {
    if (c == '"' || c == '\\') {
      out += {'\\', c};
    } else if (static_cast<unsigned char>(c) < 0x20 || c == 0x7f) {
      out += fmt::format("\\u{:04x}", static_cast<int>(c));
    } else {
      out += c;
    }
  }
  return out + '"';
}

std::string quoted_list(std::span<const std::string> items) {
  std::string out;
  for (const auto& item : items) out += (out.empty() ? "" : ", ") + in_quotes(item);
  return out;
}

std::string byte_size(double bytes) {
  constexpr std::array units{"B", "kB", "MB", "GB", "TB"};
  size_t unit = 0;
  for (; bytes >= 1000 && unit + 1 < units.size(); ++unit) bytes /= 1000;
  return fmt::format("{:.{}f} {}", bytes, unit == 0 ? 0 : 1, units[unit]);
}

std::string with_commas(long long number) {
  return fmt::format("{}", fmt::group_digits(number));
}

std::string_view version() {
  return TROUPE_VERSION;
}

}  // namespace troupe
