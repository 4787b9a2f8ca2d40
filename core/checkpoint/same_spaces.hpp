#pragma once

// Weights may fit other spaces than they were trained in, and mean something else there. Each of these throws
// `Error`, naming both.

#include <troupe/env.hpp>

namespace troupe {

class Config;

/// The bounds of the action, and the names, order and shapes of the parts of both spaces.
void check_same_meanings(const AgentSpec& own, const AgentSpec& saved);

/// What a run has chosen to scale its pixels and actions by.
void check_same_scales(const AgentSpec& own, const AgentSpec& saved);

/// A log's columns that make up the observation and the action, as JSON; empty unless they are listed.
std::string columns_of(const Config& config);
/// No column that both have may be in another place.
void check_same_columns(const std::string& own, const std::string& saved);

/// The meanings of every agent in a checkpoint's `spaces`.
void check_same_spaces(const EnvSpec& env, const std::string& saved_spaces);

}  // namespace troupe
