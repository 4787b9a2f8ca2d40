#pragma once

// An algorithm that is written in Python, as data. Each of its methods is kept as a transcript: what Troupe
// said to the method, and the calls that it made in reply. algorithms/recorded/ carries those out.

#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace troupe {

class Algorithm;
class Config;
class Document;

/// Where a class can be imported from.
struct ClassSource {
  std::string name;
  std::string python = {};
  std::vector<std::string> folders = {};
};

/// The class itself, in Python. net/ registers one as `python`.
class Author {
 public:
  virtual ~Author() = default;

  /// Returns its reply. Both are JSON, which deploy/python/troupe/authoring/dialog.py describes.
  virtual std::string ask(const ClassSource& source, const std::string& prompt) = 0;
  /// After a method has returned.
  virtual void rest() {}
};

/// algorithms/ registers one as `recorded`.
class Performer {
 public:
  virtual ~Performer() = default;

  /// It follows the config's `recording`, and lasts no longer than the config.
  virtual std::unique_ptr<Algorithm> make(const Config& config) const = 0;
};

/// Throws `UsageError`.
std::unique_ptr<Algorithm> recorded_algorithm(const Config& config);

/// It grows while a config is resolved, and is then sealed, so that any thread may read it.
class Recording {
 public:
  static constexpr int64_t format = 1;
  static constexpr size_t most_bytes = 500'000;

  /// Prompts and replies in turn.
  using Transcript = std::vector<std::string>;

  /// One call of a method. It is answered from a transcript with the same prompts so far, or else by the
  /// class.
  class Dialog {
   public:
    explicit Dialog(Recording& recording);
    Dialog(const Dialog&) = delete;
    ~Dialog();

    /// Nothing if it was not recorded, and the class is not at hand.
    std::optional<std::string> reply_to(const std::string& prompt);
    /// For a prompt that ends the dialog, and is not kept. Nothing without the class.
    std::optional<std::string> last_reply_to(const std::string& prompt);
    /// After the method has returned.
    void finish();

   private:
    bool turn_to_class();
    std::string ask(const std::string& prompt);

    Recording& recording_;
    std::vector<size_t> alike_;  ///< The transcripts that start as this one does.
    Transcript so_far_;
    size_t bytes_ = 0;
    bool is_live_ = false;
  };

  /// Null unless `algorithm.name` is `module:Class`. It takes the table `record` out of the document. The
  /// class is at hand where an override names it; or with `may_import`, where there is no record. Throws
  /// `UsageError`.
  static std::shared_ptr<Recording> take_from(Document& document, bool may_import);
  /// Whether the document names a class, and has no record of it.
  static bool is_lacking_in(const Document& document);

  const std::string& name() const { return source_.name; }
  /// The table `record`, as the end of a config or as overrides.
  std::string to_toml() const;
  std::vector<std::string> overrides() const;
  bool operator==(const Recording& other) const { return transcripts_ == other.transcripts_; }

  /// A copy that may grow.
  std::shared_ptr<Recording> reopened() const;
  void seal();

 private:
  std::string listed(const char* before_each) const;

  ClassSource source_;
  bool has_class_ = false;
  bool is_sealed_ = false;
  std::shared_ptr<Author> author_;
  std::vector<Transcript> transcripts_;
};

}  // namespace troupe
