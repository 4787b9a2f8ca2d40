#pragma once

#include <functional>

#include "core/spec/run_spec.hpp"

namespace troupe::net {

/// What a node does before each session, since the coordinator may have been resumed with other settings: it
/// takes those, and sees whether it is fit for the run.
class Applicant {
 public:
  /// Gives the coordinator's answer to a call with this purpose.
  using Ask = std::function<std::string(const char* purpose)>;

  Applicant(std::shared_ptr<const RunSpec> own, NodeEntry node)
      : own_(std::move(own)), node_(std::move(node)) {}

  /// Returns the spec with the coordinator's settings.
  std::shared_ptr<const RunSpec> prepare(const Ask& ask);
  /// Why it cannot take part, if it has found a reason. The coordinator refuses it, so that both log that.
  const std::vector<std::string>& objections() const { return objections_; }

 private:
  void compare_envs(const RunSpec& spec, const std::string& sample);

  std::shared_ptr<const RunSpec> own_;
  NodeEntry node_;
  std::vector<std::string> objections_;
  std::string matched_sample_;
};

}  // namespace troupe::net
