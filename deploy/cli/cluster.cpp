#include <algorithm>

#include <poll.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "core/run/inheritance.hpp"
#include "deploy/cli/folders.hpp"
#include "deploy/cli/node_process.hpp"
#include "deploy/cli/signal_watcher.hpp"
#include "deploy/cli/teacher.hpp"

namespace troupe::cli {
namespace {

/// What the other nodes are given to exit in, once the coordinator's has.
constexpr double exit_seconds = 10;

/// Keeps every node running until the coordinator's ends of its own accord.
class Cluster {
 public:
  Cluster(const Arguments& arguments, const Config& config, const Folder& run)
      : signals_(::signalfd(-1, &held_.set(), SFD_CLOEXEC | SFD_NONBLOCK)) {
    for (const NodeEntry& entry : config.nodes.listed()) {
      Arguments own = arguments;
      own.name = entry.name;
      NodeProcess& node = nodes_.emplace_back(std::move(own), config, run);
      if (entry.has(Role::coordinator)) head_ = &node;
    }
  }

  int run() {
    for (NodeProcess& node : nodes_) node.start();
    while (!status_ || head_->running()) step();
    for (const NodeProcess& node : nodes_) node.signal(SIGTERM);
    for (const Stopwatch waited;
         waited.seconds() < exit_seconds && std::ranges::any_of(nodes_, &NodeProcess::running);)
      step();
    if (!failure_.empty()) throw Error(failure_);
    return *status_;
  }

 private:
  void step() {
    std::vector<pollfd> watched{{signals_.get(), POLLIN, 0}};
    bool dying = false;
    for (const NodeProcess& node : nodes_) {
      watched.push_back({node.output(), POLLIN, 0});
      dying = dying || (node.running() && node.output() < 0);
    }
    ::poll(watched.data(), watched.size(), dying ? 2 : 100);
    for (signalfd_siginfo info{}; ::read(signals_.get(), &info, sizeof info) > 0;)
      on_signal(static_cast<int>(info.ssi_signo));
    // A long gap means that this process was stopped, which is no node's fault.
    const double seconds = std::min(since_step_.lap(), 0.5);
    for (NodeProcess& node : nodes_) {
      if (const auto death = node.attend(seconds); death) on_death(node, *death);
    }
  }

  void on_signal(int signal) {
    if (std::ranges::count(stopping_signals, signal) == 0) return;
    if (!since_signal_) {
      since_signal_.emplace();
      if (!status_) stop(128 + signal, signal);
    } else if (signal == SIGINT && since_signal_->seconds() > repeat_seconds) {
      impatient_ = true;
      for (const NodeProcess& node : nodes_) node.signal(SIGKILL);
    }
  }

  void on_death(NodeProcess& node, const NodeProcess::Death& death) {
    const bool exited = death.exit.signal == 0;
    if (status_) {
      const bool unsaved = death.exit.status == exit_failed || (death.exit.signal == SIGKILL && !impatient_);
      if (&node == head_ && unsaved && status_ > 128) status_ = exit_failed;
      return;
    }
    const bool refused = exited && death.exit.status == exit_usage;
    if (refused && node.in_first_life()) return stop(exit_usage);
    if (&node == head_ && exited && !refused) return stop(death.exit.status);
    // It has been told that the run is over. It is needed again only if the coordinator dies before it exits.
    if (exited && death.exit.status == 0) return node.start_in(exit_seconds);
    if (node.restart_later(death.text)) return;
    failure_ = fmt::format("{} has spent the restarts of cluster.max_restarts: {}", node.name(), death.text);
    stop(exit_failed);
  }

  /// The coordinator goes first, since its last checkpoint needs the others.
  void stop(int status, int signal = SIGTERM) {
    status_ = status;
    for (NodeProcess& node : nodes_) node.cancel_restart();
    head_->signal(signal);
  }

  HeldSignals held_;
  Descriptor signals_;
  std::deque<NodeProcess> nodes_;
  NodeProcess* head_ = nullptr;
  Stopwatch since_step_;
  std::optional<Stopwatch> since_signal_;
  std::optional<int> status_;
  std::string failure_;
  bool impatient_ = false;
};

/// A secret that lasts as long as the cluster, unless the user has given one.
class OwnSecret {
 public:
  OwnSecret(const Config& config, const fs::path& run) : file_(secret_file_in(run)) {
    if (!net::Secret::find(config.cluster.secret_file, {})) net::Secret::make(file_);
  }
  OwnSecret(const OwnSecret&) = delete;
  ~OwnSecret() {
    std::error_code ignored;
    fs::remove(file_, ignored);
  }

 private:
  fs::path file_;
};

}  // namespace

int cluster(const Arguments& given) {
  ignore_write_signals();
  // If it were ignored, no node's exit status could be read.
  std::signal(SIGCHLD, SIG_DFL);
  const Arguments arguments = after_mirror(given);
  auto spec = resolve(arguments, Layout::nodes);
  const ChosenFolder folder(arguments);
  if (!arguments.resume) RunFolder::require_unused(folder.path());
  spec = inherit(spec, arguments.resume ? folder.path() : fs::path(), print_log, TrialRun::later);
  const Config& config = spec->config();
  const fs::path own_folder = nodes_folder(folder.path());
  create_folder(own_folder);
  File lock(own_folder, File::Mode::read);
  if (!lock.try_lock())
    fail<UsageError>("another cluster is running in {}; stop it, or choose another --out",
                     folder.path().string());
  const Folder run(folder.path());
  const OwnSecret secret(config, run.anchor());

  // Nodes read this copy, so that one that restarts does not see later edits to the file.
  replace_file(nodes_config(folder.path()), config.to_toml());
  Arguments shared;
  shared.resume = arguments.resume;
  shared.trust = arguments.trust;
  shared.own_config = shared.in_local_cluster = true;
  shared.code_folders.assign(config.code_folders.begin(), config.code_folders.end());
  return Cluster(shared, config, run).run();
}

}  // namespace troupe::cli
