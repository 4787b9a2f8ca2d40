#pragma once

#include <functional>
#include <map>
#include <optional>

#include "actors/protocols/coordination.hpp"

namespace troupe {

/// The links that a node has dialled. An address leads to whichever session its node is in by then, which
/// need not be the one that was wanted, and no session may be dialled twice.
class Links {
 public:
  using Call = std::function<void(const std::string& node, const std::string& address)>;

  Links(Call dial, std::function<void(const LinkLost&)> on_failure)
      : dial_(std::move(dial)), on_failure_(std::move(on_failure)) {}

  void want(const Dial& order);
  void on_dialled(const std::string& node, const std::string& session);
  void on_unreached(const Unreached& unreached);
  void on_greeted(const std::string& session);
  /// The session's node, if there was a link to it.
  std::optional<std::string> close(const std::string& session);

  /// The sessions that have answered.
  std::vector<std::string> open() const;
  /// Whether all that are wanted have.
  bool complete() const;

 private:
  struct Link {
    std::string node;
    bool greeted = false;
  };

  void pursue(const std::string& node);

  Call dial_;
  std::function<void(const LinkLost&)> on_failure_;
  std::map<std::string, Link> links_;             ///< By session.
  std::map<std::string, std::string> wanted_;     ///< By node.
  std::map<std::string, std::string> addresses_;  ///< By node.
  std::map<std::string, std::string>
      dialling_;  ///< By node, the session that was wanted when its call began.
};

}  // namespace troupe
