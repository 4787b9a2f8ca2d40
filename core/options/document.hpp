#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "core/options/options.hpp"
#include "core/support/files.hpp"

namespace troupe {

/// A TOML text with its command-line overrides, as dotted keys that remember where they were given.
/// Every failure is a `UsageError` that starts with that place.
class Document {
 public:
  static constexpr size_t size_limit = 1'000'000;

  /// Each override is `key=value`; a value that is not TOML is taken as a string.
  Document(std::string_view text, std::string name, std::span<const std::string> overrides);
  ~Document();

  /// Reads a file. Throws `UsageError`.
  static std::unique_ptr<Document> load(const fs::path& file);

  /// One more override. With nothing after the `=`, it takes the key away. `origin` is in place of `--set`.
  void set(std::string_view assignment, const std::string& origin = "");
  /// Takes away a key or a table.
  void erase(std::string_view key);
  /// The keys that overrides took away.
  const std::vector<std::string>& cleared() const;

  /// The keys that have values, in the order in which they were given.
  std::vector<std::string> keys() const;
  /// Whether the table was given, even empty.
  bool has_table(std::string_view key) const;
  /// Tables that were given with nothing in them.
  std::vector<std::string> empty_tables() const;

  /// Where its relative paths start.
  fs::path folder() const;

  /// `run.toml:12` or `--set key=value`; for a key that was not given, the document's name.
  std::string origin(std::string_view key) const;

  /// For a text that was made from `original`: its keys are said to come from there.
  void take_origins(const Document& original);

  /// Whether an override gave it.
  bool overridden(std::string_view key) const;

  /// As TOML on one line; nothing if it was not given.
  std::string value(std::string_view key) const;

  /// Checks the value given for the option, if any, and stores it in the option's field.
  void read(const Option& option) const;

  /// A top-level list of tables, as TOML; nothing if it was not given.
  std::string print(const std::string& key) const;

  /// The tables of such a list. Their keys start with the list's, and they must not outlive this.
  std::vector<std::unique_ptr<Document>> entries(const std::string& key) const;

 private:
  Document();

  struct Contents;
  std::unique_ptr<Contents> contents_;
};

}  // namespace troupe
