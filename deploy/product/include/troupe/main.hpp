#pragma once

// The whole command line, with whatever your program has registered: `troupe::main`. Link `Troupe::main`.

#include "deploy/product/cli/main.hpp"
