#pragma once

// For a simulator that connects to a trainer. Link `Troupe::client`, which needs neither libtorch nor CAF.

#include "net/simulators/client/simulator_client.hpp"
