#include "core/config/recording.hpp"

#include <algorithm>
#include <numeric>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "core/algorithm/algorithm.hpp"
#include "core/config/config.hpp"
#include "core/options/document.hpp"
#include "core/support/json.hpp"

namespace troupe {
namespace {

constexpr const char* name_key = "algorithm.name";
constexpr const char* methods_key = "record.methods";
constexpr size_t most_transcripts = 1000;
constexpr size_t deepest_reply = 8;

/// In one spelling, which a TOML string in single quotes can hold.
std::string spelt_plainly(const nlohmann::json& value) {
  std::string text;
  for (const char c : value.dump(-1, ' ', true, nlohmann::json::error_handler_t::replace))
    text += c == '\'' ? std::string("\\u0027") : std::string(1, c);
  return text;
}

std::string spelt_plainly(const std::string& text) {
  return spelt_plainly(parse_json(text, deepest_reply));
}

Recording::Transcript transcript_from(const std::string& text) {
  const nlohmann::json lines = parse_json(text, deepest_reply + 1);
  if (!lines.is_array() || lines.empty() || lines.size() % 2 != 0)
    fail("a method must list prompts and replies");
  Recording::Transcript transcript;
  for (const nlohmann::json& line : lines) transcript.push_back(spelt_plainly(line));
  return transcript;
}

/// A registered algorithm may have such a name too.
std::string class_named_in(const Document& document) {
  std::string name;
  if (document.value(name_key).find(':') != std::string::npos) document.read(Option(name_key, &name, ""));
  return Registry<Algorithm>::find(name) ? "" : name;
}

}  // namespace

std::unique_ptr<Algorithm> recorded_algorithm(const Config& config) {
  const auto* performer = Registry<Performer>::find("recorded");
  if (!performer) fail<UsageError>("this program was built without algorithms from Python");
  return performer->make()->make(config);
}

bool Recording::is_lacking_in(const Document& document) {
  return !class_named_in(document).empty() && !document.has_table("record");
}

std::shared_ptr<Recording> Recording::take_from(Document& document, bool may_import) {
  const std::string name = class_named_in(document);
  const bool is_named_anew = document.overridden(name_key) && !document.overridden(methods_key);
  if (is_named_anew) document.erase("record");
  if (const std::string given = document.value(name_key); name.empty()) {
    if (given.find('.') == std::string::npos || Registry<Algorithm>::find(given.substr(1, given.size() - 2)))
      return nullptr;
    fail<UsageError>("{}: there is no algorithm {:.100}; for a class in Python, write module:Class",
                     document.origin(name_key), given);
  }
  auto recording = std::make_shared<Recording>();
  ClassSource& source = recording->source_ = {name};

  if (!document.has_table("record")) {
    if (!may_import && !is_named_anew) {
      fail<UsageError>("{}: it has no record of the algorithm {}; to import that, add --set {}={}",
                       document.origin(name_key), in_quotes(name), name_key, name);
    }
    document.read(Option("env.python", &source.python, "").as_program());
    document.read(Option("env.python_path", &source.folders, "").as_path());
    if (may_import) source.folders.push_back(document.folder().string());
    recording->has_class_ = true;
    return recording;
  }

  int64_t its_format = 0;
  std::vector<std::string> methods;
  document.read(Option("record.format", &its_format, ""));
  document.read(Option(methods_key, &methods, ""));
  try {
    if (its_format != format) fail("it is of format {}, and this Troupe reads format {}", its_format, format);
    if (methods.size() > most_transcripts) fail("it has more than {} methods", most_transcripts);
    if (fmt::formatted_size("{}", fmt::join(methods, "")) > most_bytes)
      fail("it is larger than the limit of {}", byte_size(most_bytes));
    for (const std::string& method : methods) recording->transcripts_.push_back(transcript_from(method));
  } catch (const Error& error) {
    fail<UsageError>("{}: cannot read the algorithm's record: {}", document.origin(methods_key),
                     error.what());
  }
  document.erase("record");
  return recording;
}

std::string Recording::listed(const char* before_each) const {
  std::string text;
  for (const Transcript& transcript : transcripts_)
    text += fmt::format("{}'[{}]',", before_each, fmt::join(transcript, ","));
  return text;
}

std::string Recording::to_toml() const {
  return fmt::format("\n[record]\nformat = {}\nmethods = [{}\n]\n", format, listed("\n  "));
}

std::vector<std::string> Recording::overrides() const {
  return {fmt::format("record.format={}", format), fmt::format("{}=[{}]", methods_key, listed(""))};
}

std::shared_ptr<Recording> Recording::reopened() const {
  auto copy = std::make_shared<Recording>(*this);
  copy->is_sealed_ = false;
  return copy;
}

void Recording::seal() {
  is_sealed_ = true;
  author_.reset();
}

Recording::Dialog::Dialog(Recording& recording)
    : recording_(recording), alike_(recording.transcripts_.size()) {
  std::iota(alike_.begin(), alike_.end(), 0);
}

/// The class is left in the middle of a method, so it is given up.
Recording::Dialog::~Dialog() {
  if (is_live_) recording_.author_.reset();
}

std::optional<std::string> Recording::Dialog::reply_to(const std::string& prompt) {
  const std::string plain = spelt_plainly(prompt);
  const size_t place = so_far_.size();
  const auto differs_at = [&](size_t at, const std::string& line) {
    return [this, at, &line](size_t index) {
      const Transcript& transcript = recording_.transcripts_[index];
      return at >= transcript.size() || transcript[at] != line;
    };
  };
  std::erase_if(alike_, differs_at(place, plain));
  if (alike_.empty() && !turn_to_class()) return std::nullopt;
  std::string reply = alike_.empty() ? ask(plain) : recording_.transcripts_[alike_[0]][place + 1];
  std::erase_if(alike_, differs_at(place + 1, reply));
  bytes_ += plain.size() + reply.size();
  if (bytes_ > most_bytes) fail("its record would be larger than the limit of {}", byte_size(most_bytes));
  so_far_.insert(so_far_.end(), {plain, reply});
  return reply;
}

std::optional<std::string> Recording::Dialog::last_reply_to(const std::string& prompt) {
  return turn_to_class() ? std::optional(ask(prompt)) : std::nullopt;
}

void Recording::Dialog::finish() {
  if (!std::exchange(is_live_, false)) return;
  recording_.author_->rest();
  recording_.transcripts_.push_back(std::move(so_far_));
  if (recording_.transcripts_.size() > most_transcripts || recording_.listed("").size() > most_bytes)
    fail("its record would be larger than the limit of {}", byte_size(most_bytes));
}

/// The class starts its method from the beginning, and must repeat what was recorded of it.
bool Recording::Dialog::turn_to_class() {
  if (is_live_ || !recording_.has_class_ || recording_.is_sealed_) return is_live_;
  const auto* entry = Registry<Author>::find("python");
  if (!entry) fail("this program cannot run Python");
  if (!recording_.author_) recording_.author_ = entry->make();
  is_live_ = true;
  for (size_t at = 0; at < so_far_.size(); at += 2) {
    if (ask(so_far_[at]) != so_far_[at + 1])
      fail(
          "it did something else than when it was last called; a method may depend on nothing but its "
          "options and "
          "arguments");
  }
  return true;
}

std::string Recording::Dialog::ask(const std::string& prompt) {
  return spelt_plainly(recording_.author_->ask(recording_.source_, prompt));
}

}  // namespace troupe
