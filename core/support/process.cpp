#include "core/support/process.hpp"

#include <array>
#include <csignal>
#include <cstring>
#include <system_error>
#include <thread>

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "core/support/error.hpp"
#include "core/support/stopwatch.hpp"

namespace troupe {
namespace {

std::vector<char*> pointers_to(const std::vector<std::string>& texts) {
  std::vector<char*> pointers;
  pointers.reserve(texts.size() + 1);
  for (const std::string& text : texts) pointers.push_back(const_cast<char*>(text.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

std::vector<std::string> environment_with(const std::map<std::string, std::string>& changes) {
  std::vector<std::string> all;
  for (char** entry = environ; *entry; ++entry) {
    if (!changes.contains(std::string(*entry, std::strcspn(*entry, "=")))) all.emplace_back(*entry);
  }
  for (const auto& [name, value] : changes) all.push_back(fmt::format("{}={}", name, value));
  return all;
}

/// Runs between `vfork` and `exec`, in the parent's memory, where nothing may allocate or take a lock. The
/// last descriptor is for saying why `exec` failed.
[[noreturn]] void become(const char* program, char** arguments, char** environment,
                         std::vector<int>& descriptors, pid_t parent) {
  ::setpgid(0, 0);
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (::getppid() != parent) ::_exit(127);
  for (int number = 1; number < NSIG; ++number) {
    struct sigaction action{};
    if (::sigaction(number, nullptr, &action) == 0 && action.sa_handler != SIG_IGN) ::signal(number, SIG_DFL);
  }
  sigset_t none;
  sigemptyset(&none);
  ::sigprocmask(SIG_SETMASK, &none, nullptr);

  const int count = static_cast<int>(descriptors.size());
  for (int& descriptor : descriptors) descriptor = ::fcntl(descriptor, F_DUPFD_CLOEXEC, count);
  for (int number = 0; number < count - 1; ++number) ::dup2(descriptors[static_cast<size_t>(number)], number);
  ::close_range(static_cast<unsigned>(count - 1), ~0U, CLOSE_RANGE_CLOEXEC);
  ::execvpe(program, arguments, environment);
  const int reason = errno;
  ::send(descriptors.back(), &reason, sizeof reason, 0);
  ::_exit(127);
}

/// `fork` would hold up every thread while it copies the page tables of a replay buffer, and `posix_spawn`
/// cannot tie the child's life to this thread's.
[[gnu::noinline]] pid_t start_child(const char* program, char** arguments, char** environment,
                                    std::vector<int>& descriptors) {
  sigset_t all, before;
  sigfillset(&all);
  ::pthread_sigmask(SIG_SETMASK, &all, &before);
  const pid_t parent = ::getpid();
  // NOLINTBEGIN(bugprone-unsafe-functions,clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork)
  const pid_t child = ::vfork();
  if (child == 0) become(program, arguments, environment, descriptors, parent);
  // NOLINTEND(bugprone-unsafe-functions,clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork)
  ::pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return child;
}

}  // namespace

Descriptor::Descriptor(int number) : number_(number) {
  if (number < 0) fail("cannot open a descriptor: {}", std::generic_category().message(errno));
}

Descriptor::~Descriptor() {
  if (number_ >= 0) ::close(number_);
}

std::pair<Descriptor, Descriptor> Descriptor::socket_pair() {
  std::array ends{-1, -1};
  ::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data());
  return {Descriptor(ends[0]), Descriptor(ends[1])};
}

Process::Process(const Launch& launch) {
  const std::vector<std::string> variables = environment_with(launch.environment);
  std::vector<char*> arguments = pointers_to(launch.arguments);
  std::vector<char*> environment = pointers_to(variables);
  const Descriptor nothing(::open("/dev/null", O_RDONLY | O_CLOEXEC));
  auto [verdict, childs_end] = Descriptor::socket_pair();
  std::vector descriptors{nothing.get()};
  descriptors.insert(descriptors.end(), launch.descriptors.begin(), launch.descriptors.end());
  descriptors.push_back(childs_end.get());

  id_ = start_child(launch.program.c_str(), arguments.data(), environment.data(), descriptors);
  int reason = id_ < 0 ? errno : 0;
  childs_end = {};
  while (id_ > 0 && ::recv(verdict.get(), &reason, sizeof reason, MSG_WAITALL) < 0 && errno == EINTR)
    continue;
  if (reason == 0) return;
  if (id_ > 0) ::waitpid(id_, nullptr, 0);
  fail("cannot run {}: {}", launch.program, std::generic_category().message(reason));
}

Process::~Process() {
  // Nobody else can have this id yet, since `wait` does not reap it.
  ::kill(-id_, SIGKILL);
  signal(SIGKILL);
  while (::waitpid(id_, nullptr, 0) < 0 && errno == EINTR) continue;
}

void Process::signal(int number) const {
  ::kill(id_, number);
}

std::string Process::Exit::text() const {
  return signal != 0 ? fmt::format("it was killed by signal {} ({})", signal, ::strsignal(signal))
                     : fmt::format("it exited with status {}", status);
}

std::optional<Process::Exit> Process::wait(double seconds) const {
  for (const Stopwatch waited;; std::this_thread::sleep_for(std::chrono::milliseconds(2))) {
    siginfo_t info{};
    if (::waitid(P_PID, static_cast<id_t>(id_), &info, WEXITED | WNOHANG | WNOWAIT) != 0) return Exit();
    if (info.si_pid != 0)
      return info.si_code == CLD_EXITED ? Exit{info.si_status, 0} : Exit{0, info.si_status};
    if (waited.seconds() >= seconds) return std::nullopt;
  }
}

}  // namespace troupe
