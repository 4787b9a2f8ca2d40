#pragma once

// For a program with CAF actors of its own: `Run`, `Subscriber`, and the typed actors with their
// protocols. Link `Troupe::troupe`.

#include "actors/courier.hpp"
#include "actors/evaluation_worker.hpp"
#include "actors/gradient_worker.hpp"
#include "actors/learner.hpp"
#include "actors/replay_buffer.hpp"
#include "actors/rollout_worker.hpp"
#include "actors/run.hpp"
#include "actors/weights_relay.hpp"
