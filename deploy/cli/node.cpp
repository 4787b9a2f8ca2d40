#include "net/cluster/node.hpp"

#include <sys/prctl.h>
#include <unistd.h>

#include "actors/embedding/steering.hpp"
#include "core/support/text.hpp"
#include "deploy/cli/folders.hpp"
#include "deploy/cli/heartbeat.hpp"
#include "deploy/cli/node_process.hpp"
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
std::optional<int> serve(const std::shared_ptr<const RunSpec>& spec, Arguments& arguments,
                         const net::Secret& secret) {
  const HeldSignals signals;
  ProgressDisplay display(spec->config());
  const Trainer::Options options = options_for(arguments.out, arguments.resume, display);
  net::Node node(spec, arguments.name, secret, options);
  const Heartbeat heartbeat([&] { return node.responsive(); });
  const bool coordinates = spec->config().nodes[arguments.name].has(Role::coordinator);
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
  if (outcome.result) {
    if (trackers) trackers->finish(*outcome.result);
    conclude(*outcome.result, arguments.out, display);
    print_result(outcome.result->to_json() + "\n");
  }
  return watcher.exit_status();
}

}  // namespace

int node(const Arguments& arguments) {
  Nodes::check_name(arguments.name, "--name");
  // A process that was started through /proc is called `exe` otherwise.
  ::prctl(PR_SET_NAME, "troupe");
  label_log(arguments.name);
  ignore_write_signals();
  std::optional<Heartbeat> while_preparing(std::in_place);
  auto spec = resolve(arguments, Layout::nodes);
  if (!arguments.log.empty()) log_to_file(arguments.log, spec->config());
  const net::Secret secret = require_secret(spec->config(), existing_folder(arguments));
  const Nodes& nodes = spec->config().nodes;
  if (!nodes.lists(arguments.name)) {
    print_log(Severity::info, fmt::format("joining as a worker node, since [[nodes]] has only {}",
                                          quoted_list(nodes.names())));
  }

  Arguments own = arguments;
  std::optional<ChosenFolder> folder;
  if (nodes[arguments.name].has(Role::coordinator)) {
    const Teacher teacher(*spec);
    own.out = folder.emplace(arguments).path().string();
    if (const int status = teacher.teach(spec, own, own.out); status != 0) return status;
  }
  while_preparing.reset();
  if (const std::optional<int> status = serve(spec, own, secret)) return *status;
  own.resume = true;
  start_afresh(own);
}

}  // namespace troupe::cli
