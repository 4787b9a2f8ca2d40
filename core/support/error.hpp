#pragma once

#include <stdexcept>
#include <utility>

#include <fmt/core.h>

namespace troupe {

/// Something failed while running. The text says what and where, in one line.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The request itself is wrong (a config, an argument, a folder), and nothing was started.
class UsageError : public Error {
 public:
  using Error::Error;
};

template <class Kind = Error, class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw Kind(fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace troupe
