#include "net/cluster/node.hpp"

#include <sys/prctl.h>
#include <unistd.h>

#include "actors/embedding/steering.hpp"
#include "core/support/text.hpp"
#include "deploy/cli/folders.hpp"
#include "deploy/cli/heartbeat.hpp"
#include "deploy/cli/joining.hpp"
#include "deploy/cli/node_process.hpp"
#include "deploy/cli/operating.hpp"
#include "deploy/cli/signal_watcher.hpp"
#include "deploy/cli/teacher.hpp"
#include "deploy/cli/trackers.hpp"

namespace troupe::cli {
namespace {

/// Ends every thread, a hung one too, and keeps the process id that a supervisor knows.
[[noreturn]] void start_afresh(const Arguments& arguments) {
  print_log(Severity::warning, "starting a new process, to be rid of the hung thread");
  std::vector<std::string> words = node_command(arguments);
  std::vector<char*> pointers(words.size() + 1);
  std::ranges::transform(words, pointers.begin(), [](std::string& word) { return word.data(); });
  notify_supervisor(reloading_message);
  ::close_range(3, ~0U, CLOSE_RANGE_CLOEXEC);
  ::execv(this_program, pointers.data());
  fail("cannot start a new process: {}", std::generic_category().message(errno));
}

/// The exit status; nothing if the node needs a new process. The arguments follow the run to where it is
/// then.
std::optional<int> serve(const std::shared_ptr<const RunSpec>& spec, const NodeEntry& entry,
                         Arguments& arguments, const net::Secret& secret) {
  const HeldSignals signals;
  ProgressDisplay display(spec->config());
  const Trainer::Options options = options_for(arguments.out, arguments.resume, display);
  net::Node node(spec, entry, secret, options, Address::parse(arguments.coordinator));
  const Heartbeat heartbeat([&] { return node.responsive(); });
  const bool coordinates = entry.has(Role::coordinator);
  if (coordinates) announce(*spec, options.folder, display);
  std::optional<Trackers> trackers;
  if (coordinates) trackers.emplace(node.steering().spec()->config(), options.folder, display);
  const SignalWatcher watcher(signals, [&] {
    display.log(Severity::info, coordinates ? "saving a checkpoint and stopping" : "leaving");
    node.interrupt();
  });
  const net::Node::Outcome outcome = node.run();
  if (coordinates) {
    const fs::path moved = node.steering().folder();
    if (arguments.path == fs::absolute(nodes_config(arguments.out))) arguments.path = nodes_config(moved);
    arguments.out = moved;
  }
  if (outcome.needs_new_process && watcher.exit_status() == 0) return std::nullopt;
  // `troupe cluster` learns of a failed run from the coordinator's node.
  if (!outcome.failure.empty() && !arguments.in_local_cluster) throw Error(outcome.failure);
  if (outcome.result) {
    if (trackers) trackers->finish(*outcome.result);
    conclude(*outcome.result, arguments.out, display);
    print_result(outcome.result->to_json() + "\n");
  }
  return watcher.exit_status();
}

void become_node(const std::string& name) {
  Nodes::check_name(name, "--name");
  // A process that was started through /proc is called `exe` otherwise.
  ::prctl(PR_SET_NAME, "troupe");
  label_log(name);
  ignore_write_signals();
}

NodeEntry entry_for(const Arguments& arguments, const Nodes& nodes) {
  if (arguments.learner.empty()) return nodes[arguments.name];
  if (nodes.lists(arguments.name))
    fail<UsageError>("{} has its roles in [[nodes]]; --learner is for a node with another name",
                     arguments.name);
  NodeEntry entry = Nodes::unlisted(arguments.name, address_in(arguments.learner, "--learner"));
  if (!arguments.bind.empty()) entry.bind = address_in(arguments.bind, "--bind");
  return entry;
}

}  // namespace

int join(const Arguments& arguments) {
  Arguments own = arguments;
  if (own.name.empty()) own.name = default_node_name();
  become_node(own.name);
  std::optional<Heartbeat> while_preparing(std::in_place);
  const auto settings =
      cluster_settings(address_in(own.coordinator, "the coordinator's address"), own.overrides);
  if (!own.log.empty()) log_to_file(own.log, *settings);
  const net::Secret secret = require_secret(*settings, {});
  // Its thread must be gone before the node holds the signals.
  const auto ask_config = [&] { return net::Questions(*settings, secret).config(own.name, print_log); };
  for (std::string config = ask_config();;) {
    const Joining joining(config, own);
    NodeEntry entry = entry_for(own, joining.spec->config().nodes);
    if (entry.has(Role::coordinator))
      fail<UsageError>("the coordinator's node is called {}; choose another --name", own.name);
    joining.give_counts(entry);
    while_preparing.reset();
    try {
      if (const std::optional<int> status = serve(joining.spec, entry, own, secret)) return *status;
      start_afresh(own);
    } catch (const net::Refusal& refusal) {
      // The coordinator may have been resumed with other settings.
      while_preparing.emplace();
      settings->cluster.patience_seconds = 0;
      try {
        if (std::exchange(config, ask_config()) != config) continue;
      } catch (const net::OutOfPatience&) {
        throw net::Refusal(refusal);
      }
      throw;
    }
  }
}

int node(const Arguments& given) {
  become_node(given.name);
  std::optional<Heartbeat> while_preparing(std::in_place);
  const Arguments arguments = after_mirror(given);
  auto spec = resolve(arguments, Layout::nodes);
  if (!arguments.log.empty()) log_to_file(arguments.log, spec->config());
  const net::Secret secret = require_secret(spec->config(), existing_folder(arguments));
  const Nodes& nodes = spec->config().nodes;
  const NodeEntry entry = entry_for(arguments, nodes);
  if (!nodes.lists(arguments.name) && entry.has(Role::worker)) {
    print_log(Severity::info, fmt::format("joining as a worker node, since [[nodes]] has only {}",
                                          quoted_list(nodes.names())));
  }

  Arguments own = arguments;
  std::optional<ChosenFolder> folder;
  if (entry.has(Role::coordinator)) {
    const Teacher teacher(*spec);
    own.out = folder.emplace(arguments).path().string();
    if (const int status = teacher.teach(spec, own, own.out); status != 0) return status;
  }
  while_preparing.reset();
  if (const std::optional<int> status = serve(spec, entry, own, secret)) return *status;
  own.resume = true;
  start_afresh(own);
}

}  // namespace troupe::cli
