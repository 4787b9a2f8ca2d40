// Usage: troupe_fuzz --list
//        troupe_fuzz --target=NAME [--seeds=FOLDER] [LIBFUZZER_ARGUMENT...]
// libFuzzer passes over arguments that start with two dashes.

#include <cctype>
#include <cstdint>
#include <span>

#include <fmt/format.h>

#include "core/support/rng.hpp"
#include "tests/fuzz/target.hpp"

namespace troupe::fuzz {
namespace {

constexpr std::string_view marker = "\n~|~\n";

Target chosen;

Parts split(std::string_view input) {
  Parts parts;
  for (size_t end = 0; (end = input.find(marker)) != std::string_view::npos;) {
    parts.emplace_back(input.substr(0, end));
    input.remove_prefix(end + marker.size());
  }
  parts.emplace_back(input);
  return parts;
}

/// Each word, number, string and bracketed group.
std::vector<std::string_view> tokens_of(std::string_view text) {
  const auto in_word = [](unsigned char c) { return std::isalnum(c) || c == '_' || c == '-' || c == '.'; };
  std::vector<std::string_view> tokens;
  std::vector<size_t> open;
  for (size_t i = 0; i < text.size(); ++i) {
    const size_t start = i;
    if (text[i] == '[' || text[i] == '{') {
      open.push_back(i);
    } else if ((text[i] == ']' || text[i] == '}') && !open.empty()) {
      tokens.push_back(text.substr(open.back(), i + 1 - open.back()));
      open.pop_back();
    } else if (in_word(text[i])) {
      while (i + 1 < text.size() && in_word(text[i + 1])) ++i;
      tokens.push_back(text.substr(start, i + 1 - start));
      if (start > 0 && text[start - 1] == '"') tokens.push_back(text.substr(start - 1, i + 3 - start));
    }
  }
  return tokens;
}

/// Puts another token, or an awkward value, in a token's place. Few changes of bytes leave JSON or TOML
/// valid.
std::string swap_token(std::string_view text, Rng& rng) {
  static const std::vector<std::string_view> awkward = tokens_of(
      R"(0 1 2 -1 0.5 1e-320 3e38 1e300 -1e308 255 4097 16777217 2147483648 4294967296 4611686018427386880
         9223372036854775807 -9223372036854775808 18446744073709551615 null true inf nan [] {} [[]] [0] [0,0]
         [1099511627776,0] [null,1] "U8" "I32" "I64" "F32" "F64" "BOOL" {"kind":"image","shape":[1,1,1]}
         {"kind":"multi_binary","n":1} {"kind":"box","size":1} ["é\u0000"] {'a.b'=1} [é])");
  const std::vector<std::string_view> own = tokens_of(text);
  if (own.empty()) return std::string(text);
  const std::string_view old = own[rng.below(own.size())];
  const std::vector<std::string_view>& others = rng.below(2) == 0 ? own : awkward;
  // Mostly like for like, which gets past the checks on types.
  const auto kind = [](std::string_view token) {
    return token.find_first_of("-0123456789") == 0 ? '0' : token[0];
  };
  std::string_view other = others[rng.below(others.size())];
  while (kind(other) != kind(old) && rng.below(40) != 0) other = others[rng.below(others.size())];
  return std::string(text).replace(static_cast<size_t>(old.data() - text.data()), old.size(), other);
}

void choose(std::span<char*> arguments) {
  const Targets targets = all_targets();
  fs::path seeds;
  for (const std::string_view argument : arguments) {
    const std::string value(argument.substr(argument.find('=') + 1));
    if (argument.starts_with("--target=") && targets.contains(value)) chosen = targets.at(value);
    if (argument.starts_with("--seeds=")) seeds = value;
  }
  if (!chosen.run) {
    for (const auto& [name, target] : targets) fmt::print("{}\n", name);
    std::exit(arguments.back() == std::string_view("--list") ? 0 : 2);
  }
  if (seeds.empty()) return;
  size_t number = 0;
  for (const Parts& seed : accepted_seeds(chosen)) {
    File(seeds / fmt::format("seed-{}", number++), File::Mode::overwrite)
        .write(fmt::format("{}", fmt::join(seed, marker)));
  }
}

}  // namespace
}  // namespace troupe::fuzz

extern "C" int LLVMFuzzerInitialize(int* count, char*** arguments) {
  troupe::fuzz::choose({*arguments, static_cast<size_t>(*count)});
  return 0;
}

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t room);

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t room, unsigned seed) {
  troupe::Rng rng(seed);
  if (rng.below(2) == 0) return LLVMFuzzerMutate(data, size, room);
  const std::string changed = troupe::fuzz::swap_token({reinterpret_cast<const char*>(data), size}, rng);
  if (changed.size() > room) return LLVMFuzzerMutate(data, size, room);
  std::ranges::copy(changed, data);
  return changed.size();
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace troupe;
  try {
    fuzz::chosen.run(fuzz::split({reinterpret_cast<const char*>(data), size}));
  } catch (const Error& error) {
    if (*error.what() == '\0') fuzz::fault("a refusal names no cause");
    // Kept out of the corpus, which would otherwise fill with inputs that no one change makes valid again.
    return -1;
  }
  return 0;
}
