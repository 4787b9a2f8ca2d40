#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/support/files.hpp"

namespace troupe {

/// A place in object storage. It can neither rename nor lock, and any request may fail half done.
class Remote {
 public:
  struct Request {
    enum class Verb : uint8_t {
      peek,      ///< Gives a line for each name at the top.
      list,      ///< Gives a line for each file's path.
      read,      ///< Gives the text of `path`, or nothing if there is no such file.
      upload,    ///< `files`, from the folder `local` into the folder `path`.
      refresh,   ///< The same, but for those whose size and time are unchanged.
      download,  ///< The other way.
      remove,    ///< `files`.
    };

    Verb verb;
    std::string path = {};
    fs::path local = {};
    std::vector<std::string> files = {};
  };

  /// A request that is under way. It is given up when this is destroyed.
  class Transfer {
   public:
    virtual ~Transfer() = default;
    /// What it gives, once it has ended. Throws `Error`; or `UsageError` if trying again cannot help.
    virtual std::optional<std::string> poll() = 0;
  };

  virtual ~Remote() = default;
  /// Throws as `poll` does.
  virtual std::unique_ptr<Transfer> start(const Request& request) = 0;
  /// By the calendar, in seconds.
  virtual double now() const = 0;
  virtual void rest(double seconds) = 0;

  /// Through rclone, unless a test has put its own here before it starts anything.
  static std::function<std::unique_ptr<Remote>(const std::string& place)> open;
};

/// Requests that follow each other: what is done with one answer may ask the next.
class Errand {
 public:
  using Then = std::function<void(const std::string& answer)>;

  explicit Errand(Remote& remote) : remote_(remote) {}

  bool busy() const { return transfer_ != nullptr; }
  void ask(const Remote::Request& request, Then then);
  /// Goes as far as it can without waiting. It is over if this throws.
  void advance();
  /// Waits for the end. Throws `Error` if that takes longer.
  void complete(double seconds);

 private:
  Remote& remote_;
  std::unique_ptr<Remote::Transfer> transfer_;
  Then then_;
};

}  // namespace troupe
