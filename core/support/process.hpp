#pragma once

#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <sys/types.h>

namespace troupe {

/// Owns a file descriptor.
class Descriptor {
 public:
  Descriptor() = default;
  /// Throws with the system's reason if it is negative.
  explicit Descriptor(int number);
  Descriptor(Descriptor&& other) noexcept : number_(other.release()) {}
  Descriptor& operator=(Descriptor other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor();

  /// The two ends of a stream socket, neither of which other programs inherit.
  static std::pair<Descriptor, Descriptor> socket_pair();

  int get() const { return number_; }
  int release() { return std::exchange(number_, -1); }

 private:
  int number_ = -1;
};

/// A child process that leads a process group of its own, so a terminal's Ctrl-C does not reach it. It
/// is killed when this is destroyed, with all of its group, or when the thread that started it ends.
class Process {
 public:
  struct Launch {
    std::string program;                             ///< Looked up in `PATH` unless it has a slash.
    std::vector<std::string> arguments;              ///< From the program's name on.
    std::map<std::string, std::string> environment;  ///< Over this process's own.
    /// What it has as its descriptors 1, 2 and so on. It gets no others, and its input is empty.
    std::vector<int> descriptors;
  };

  /// Throws `Error` with the system's reason if the program cannot be run.
  explicit Process(const Launch& launch);
  Process(const Process&) = delete;
  ~Process();

  pid_t id() const { return id_; }
  void signal(int number) const;

  struct Exit {
    int status = 0;  ///< 0 after a signal.
    int signal = 0;
    /// Such as `it was killed by signal 9 (Killed)`.
    std::string text() const;
  };
  /// How it ended, if it does so within this time.
  std::optional<Exit> wait(double seconds = 0) const;

 private:
  pid_t id_ = -1;
};

}  // namespace troupe
