#pragma once

// Your own algorithm. Derive from `GraphAlgorithm`, and call `register_algorithm`. It then runs on every
// backend, with several learners, clusters, checkpoints and export. docs/graph.md goes through one.

#include <troupe/distributions.hpp>
#include <troupe/graph.hpp>
#include <troupe/layers.hpp>

#include "algorithms/networks/actor_critic.hpp"
#include "algorithms/parts/returns.hpp"
#include "core/learner/graph_algorithm.hpp"
