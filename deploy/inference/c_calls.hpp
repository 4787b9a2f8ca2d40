#pragma once

// What every function of the C API needs.

#include <stdexcept>
#include <string>

namespace troupe::c_api {

inline thread_local std::string last_error;

inline void note_error(const char* text) noexcept {
  try {
    last_error = text;
  } catch (const std::bad_alloc&) {
    last_error = "out of memory";  // Short enough to need none.
  }
}

template <class Result, class Call>
Result guarded(Result failure, const Call& call) noexcept {
  try {
    return call();
  } catch (const std::exception& error) {
    note_error(error.what());
  } catch (...) {
    note_error("an exception that is no std::exception");
  }
  return failure;
}

template <class T>
T* required(T* pointer, const char* name) {
  if (!pointer) throw std::invalid_argument(std::string(name) + " is NULL");
  return pointer;
}

}  // namespace troupe::c_api
