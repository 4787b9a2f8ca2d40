#include "net/cluster/applicant.hpp"

#include "net/cluster/agreement.hpp"
#include "net/cluster/same_envs.hpp"

namespace troupe::net {

std::shared_ptr<const RunSpec> Applicant::prepare(const Ask& ask) {
  objections_.clear();
  const std::string offered = ask("settings");
  std::shared_ptr<const RunSpec> spec;
  try {
    spec = with_offered(own_, offered);
  } catch (const UsageError&) {
    return own_;  // The configs differ, and the coordinator will say how.
  }
  const std::string why = spec->why_one_learner();
  if (node_.has(Role::learner) && !spec->config().nodes.lists(node_.name) && !why.empty())
    objections_.push_back(why);
  if (node_.has(Role::worker) || node_.has(Role::evaluator)) compare_envs(*spec, ask("environment"));
  return spec;
}

void Applicant::compare_envs(const RunSpec& spec, const std::string& sample) {
  if (sample == matched_sample_) return;
  const std::string difference = env_difference(spec, sample, spec.config().nodes.head().name);
  if (difference.empty()) return void(matched_sample_ = sample);
  objections_.push_back(
      fmt::format("the environment on {} differs: {}; give both the same code, packages and data, or if they "
                  "are meant to differ, set env.trial = false",
                  node_.name, difference));
}

}  // namespace troupe::net
