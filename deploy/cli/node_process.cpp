#include "deploy/cli/node_process.hpp"

#include <array>
#include <csignal>

#include <fmt/chrono.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "core/reporting/restart_log.hpp"
#include "deploy/cli/console.hpp"
#include "deploy/cli/folders.hpp"
#include "deploy/cli/heartbeat.hpp"

namespace troupe::cli {
namespace {

/// Loading libtorch from a cold disk comes before the first heartbeat.
constexpr double start_seconds = 60;
constexpr size_t longest_line = 1 << 14;

}  // namespace

std::vector<std::string> node_command(const Arguments& arguments) {
  std::vector<std::string> words{program_invocation_name, arguments.coordinator.empty() ? "node" : "join",
                                 "--name=" + arguments.name};
  for (const std::string& assignment : arguments.overrides) words.push_back("--set=" + assignment);
  if (!arguments.out.empty()) words.push_back("--out=" + arguments.out);
  if (!arguments.log.empty()) words.push_back("--log=" + arguments.log);
  if (!arguments.learner.empty()) words.push_back("--learner=" + arguments.learner);
  if (!arguments.bind.empty()) words.push_back("--bind=" + arguments.bind);
  if (arguments.resume && arguments.coordinator.empty()) words.emplace_back("--resume");
  if (arguments.trust) words.emplace_back("--trust");
  if (arguments.in_local_cluster) words.emplace_back("--in-local-cluster");
  if (arguments.own_config) words.emplace_back("--own-config");
  for (const std::string& folder : arguments.code_folders) words.push_back("--code=" + folder);
  words.push_back(arguments.coordinator.empty() ? fs::absolute(arguments.path).string()
                                                : arguments.coordinator);
  return words;
}

NodeProcess::NodeProcess(Arguments arguments, const Config& config, const Folder& run)
    : arguments_(std::move(arguments)),
      config_(config),
      run_(run),
      pid_file_(nodes_folder(run.anchor()) / (name() + ".pid")),
      log_(nodes_folder(run.anchor()) / (name() + ".log"), config),
      heartbeats_(::socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)) {
  // Binding to no name at all makes the kernel choose one, outside the file system.
  sockaddr_un address{AF_UNIX, {}};
  socklen_t size = sizeof address - 1;
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  if (::bind(heartbeats_.get(), generic, sizeof(sa_family_t)) != 0 ||
      ::getsockname(heartbeats_.get(), generic, &size) != 0)
    fail("cannot open a socket for heartbeats: {}", std::generic_category().message(errno));
  heartbeat_address_ = fmt::format("@{}", &address.sun_path[1]);
}

NodeProcess::~NodeProcess() {
  if (running()) bury();
}

void NodeProcess::start() {
  arguments_.out = run_.path().string();
  arguments_.path = nodes_config(arguments_.out).string();
  auto [own_end, its_end] = Descriptor::socket_pair();
  const bool prints_the_result = config_.nodes.head().name == name();
  process_.emplace(Process::Launch{
      this_program,
      node_command(arguments_),
      {{"NOTIFY_SOCKET", heartbeat_address_},
       {"WATCHDOG_USEC", std::to_string(std::llround(1e6 * config_.cluster.timeout_seconds))}},
      {prints_the_result ? STDOUT_FILENO : its_end.get(), its_end.get()}});
  output_ = std::move(own_end);
  silence_left_ = start_seconds + config_.cluster.timeout_seconds;
  frozen_ = false;
  restart_in_.reset();
  arguments_.resume = true;
  ++lives_;
  try {
    replace_file(pid_file_, fmt::format("{}\n", process_->id()));
  } catch (const Error& error) {
    print_log(Severity::warning, error.what());
  }
}

void NodeProcess::signal(int number) const {
  if (running()) process_->signal(number);
}

std::optional<NodeProcess::Death> NodeProcess::attend(double seconds) {
  if (restart_in_) *restart_in_ -= seconds;
  if (restart_in_ && *restart_in_ <= 0) start();
  if (!running()) return std::nullopt;
  copy_output();
  silence_left_ -= seconds;
  for (std::string word(reloading_message); ::recv(heartbeats_.get(), word.data(), word.size(), 0) >= 0;)
    silence_left_ = config_.cluster.timeout_seconds + (word == reloading_message ? start_seconds : 0);
  if (silence_left_ <= 0 && !std::exchange(frozen_, true)) signal(SIGKILL);
  const std::optional<Process::Exit> exit = process_->wait();
  if (!exit) return std::nullopt;
  bury();
  return Death{
      *exit, frozen_ ? fmt::format("it was frozen for {} s", config_.cluster.timeout_seconds) : exit->text()};
}

bool NodeProcess::restart_later(const std::string& reason) {
  std::erase_if(restarts_,
                [](const Stopwatch& since) { return since.seconds() > RestartLog::window_seconds; });
  if (std::ssize(restarts_) >= config_.cluster.max_restarts) return false;
  restarts_.emplace_back();
  restart_in_ = backoff_.next();
  log(fmt::format("{:%FT%TZ} cluster: warning: restarting {} in {} s (restart {} of {}): {}",
                  fmt::gmtime(std::time(nullptr)), name(), *restart_in_, restarts_.size(),
                  config_.cluster.max_restarts, reason));
  return true;
}

/// False if there was nothing to copy.
bool NodeProcess::copy_output() {
  std::array<char, 1 << 16> bytes;
  const ssize_t count = ::recv(output_.get(), bytes.data(), bytes.size(), MSG_DONTWAIT);
  if (count == 0) output_ = {};
  for (ssize_t i = 0; i < count; ++i) {
    const char c = bytes[static_cast<size_t>(i)];
    if (c != '\n') unfinished_line_ += c;
    if (c == '\n' || unfinished_line_.size() >= longest_line) log(std::exchange(unfinished_line_, {}));
  }
  return count > 0;
}

void NodeProcess::log(const std::string& line) {
  const std::string whole = printable(line) + "\n";
  log_.write(whole);
  std::fwrite(whole.data(), 1, whole.size(), stderr);
}

void NodeProcess::bury() {
  process_.reset();
  for (int i = 0; i < 100 && copy_output(); ++i) continue;
  if (!unfinished_line_.empty()) log(std::exchange(unfinished_line_, {}));
  output_ = {};
  std::error_code ignored;
  fs::remove(pid_file_, ignored);
}

}  // namespace troupe::cli
