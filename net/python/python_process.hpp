#pragma once

#include <memory>
#include <span>

#include <nlohmann/json_fwd.hpp>

#include "core/config/config.hpp"

namespace troupe::net {

/// Python raised an exception, and has exited.
class PythonError : public Error {
 public:
  PythonError(const std::string& text, size_t copy) : Error(text), copy(copy) {}
  size_t copy;  ///< The environment that was at work, if any was.
};

/// The bridge, in the config's interpreter. What it prints goes to standard error. It is killed when
/// this is destroyed, or when the thread that made this ends.
class PythonProcess {
 public:
  /// `task` is a JSON object: see deploy/python/troupe/bridge.py. Any `lent` descriptor becomes its number 4.
  PythonProcess(const Config& config, std::string_view task, std::optional<int> lent = {});
  ~PythonProcess();

  /// Each throws `PythonError`, or `Error` if the process ends or takes longer than `seconds`. An answer
  /// lasts until the next.
  void send(std::span<const std::byte> bytes, double seconds);
  std::span<const std::byte> receive(double seconds);
  /// Fills `whole` from as many answers as that takes.
  void receive_into(std::span<std::byte> whole, double seconds);

 private:
  struct Link;
  std::unique_ptr<Link> link_;
};

/// A task as text, with the bytes of files' names that are not UTF-8 escaped.
std::string task_text(nlohmann::json task);

inline std::string_view as_text(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

}  // namespace troupe::net
