#pragma once

#include <deque>

#include "core/support/backoff.hpp"
#include "core/support/folder.hpp"
#include "core/support/process.hpp"
#include "deploy/cli/commands.hpp"
#include "deploy/cli/rotating_log.hpp"

namespace troupe::cli {

/// It stays the same program even if its file is replaced.
constexpr const char* this_program = "/proc/self/exe";

/// The words of the `troupe node` or `troupe join` command with these arguments.
std::vector<std::string> node_command(const Arguments& arguments);

/// One node under `troupe cluster`, through all its lives: the process, its log and its pid file.
class NodeProcess {
 public:
  /// Each life is given the run's folder and the config there, wherever they are by then.
  NodeProcess(Arguments arguments, const Config& config, const Folder& run);
  NodeProcess(const NodeProcess&) = delete;
  ~NodeProcess();

  const std::string& name() const { return arguments_.name; }
  bool running() const { return process_.has_value(); }
  bool in_first_life() const { return lives_ == 1; }
  /// Readable when it has printed something or ended; -1 while it is not running.
  int output() const { return output_.get(); }

  void start();
  void signal(int number) const;

  struct Death {
    Process::Exit exit;
    std::string text;
  };
  /// Logs what it printed, kills it if it is frozen, and starts it if a restart is due.
  std::optional<Death> attend(double seconds);

  /// False if `cluster.max_restarts` is spent.
  bool restart_later(const std::string& reason);
  /// Without a word in the log, or any cost to the budget.
  void start_in(double seconds) { restart_in_ = seconds; }
  void cancel_restart() { restart_in_.reset(); }

 private:
  bool copy_output();
  void log(const std::string& line);
  void bury();

  Arguments arguments_;
  const Config& config_;
  const Folder& run_;
  fs::path pid_file_;
  RotatingLog log_;
  Descriptor heartbeats_;
  std::string heartbeat_address_;
  std::optional<Process> process_;
  Descriptor output_;
  std::string unfinished_line_;
  double silence_left_ = 0;
  bool frozen_ = false;
  int64_t lives_ = 0;
  Backoff backoff_{25};
  std::deque<Stopwatch> restarts_;
  std::optional<double> restart_in_;
};

}  // namespace troupe::cli
