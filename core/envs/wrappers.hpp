#pragma once

#include <map>
#include <memory>

#include <troupe/env.hpp>

namespace troupe {

/// One environment, or with `copies` above 1 that many side by side as one: agent `a` of copy `i`
/// is called `a_i`, and the episode lasts until the last copy's does.
std::unique_ptr<Env> make_env(const EnvMaker& make, size_t copies);

/// How many frames there are of the whole observation, or else of some of its keys.
struct Frames {
  Frames(size_t whole, std::map<std::string, size_t> by_key = {}) : whole(whole), by_key(std::move(by_key)) {}

  size_t whole;
  std::map<std::string, size_t> by_key;
};

/// From `env.history`. Throws `Error`.
std::map<std::string, size_t> read_history(const FreeTable& table);

/// Each agent observes its last `frames`, oldest first: one for each decision.
std::unique_ptr<Env> stack_frames(std::unique_ptr<Env> env, const Frames& frames, size_t action_repeat = 1);

}  // namespace troupe
