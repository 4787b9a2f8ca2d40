#include "deploy/cli/joining.hpp"

#include <climits>

#include <fmt/format.h>
#include <unistd.h>

#include "core/checkpoint/trust.hpp"
#include "core/envs/adapter.hpp"
#include "core/options/document.hpp"
#include "core/support/text.hpp"

namespace troupe::cli {
namespace {

void refuse_foreign_code(Document& document) {
  std::vector<std::string> needed;
  for (const std::string& key : foreign_code(document)) {
    // This machine has its own interpreter, and looks for modules where it was started.
    key == "env.python" || key == "env.python_path"
        ? document.erase(key)
        : needed.push_back(fmt::format("{} = {:.200}", key, document.value(key)));
  }
  if (needed.empty()) return;
  fail<UsageError>(
      "the coordinator's settings name code: {}; give those settings yourself with --set, or add --trust to "
      "take "
      "them as they are. The code itself must be on this machine",
      fmt::join(needed, ", "));
}

}  // namespace

std::string default_node_name() {
  std::array<char, HOST_NAME_MAX + 1> buffer{};
  ::gethostname(buffer.data(), HOST_NAME_MAX);
  std::string host = buffer.data();
  host.erase(std::min(host.find('.'), host.size()));
  std::erase_if(host, [](unsigned char c) { return c >= 128 || (std::isalnum(c) == 0 && c != '-'); });
  return fmt::format("{}-{}", host.empty() || host.starts_with('-') ? "node" : host, ::getpid());
}

Joining::Joining(const std::string& config, const Arguments& arguments) {
  auto document =
      std::make_unique<Document>(config, "the coordinator's config", std::span<const std::string>());
  for (const std::string& assignment : arguments.overrides) {
    const Document one("", "", std::span(&assignment, 1));
    one.read(Option("workers.count", &own_.workers, "").within(1, 1024));
    one.read(Option("learners.count", &own_.learners, "").within(1, 64));
    if (!one.overridden("workers.count") && !one.overridden("learners.count")) document->set(assignment);
  }
  if (!arguments.trust) refuse_foreign_code(*document);
  std::unique_ptr<Config> taken =
      Config::from(std::move(document), Config::Unused::dropped_unless_overridden);
  taken->trusts_runs = arguments.trust;
  taken->spread();
  if (taken->env.adapter == EnvAdapter::host && arguments.learner.empty())
    fail<UsageError>(
        "this run gets its steps from a Driver, in a program that embeds Troupe; only learners can join it");
  spec = RunSpec::resolve(std::move(taken));
}

void Joining::give_counts(NodeEntry& node) const {
  if (!own_.workers && !own_.learners) return;
  if (spec->config().nodes.lists(node.name))
    fail<UsageError>("{} has its counts in [[nodes]]; choose another --name, or leave them out", node.name);
  if (node.has(Role::learner) ? own_.workers.has_value() : own_.learners.has_value())
    fail<UsageError>(
        "a node that joins has workers, or with --learner it has learners; give only their count");
  node.own = own_;
}

}  // namespace troupe::cli
