#pragma once

// Training inside your own program: `Trainer`, and `Driver` for entities that you step yourself.
// Link `Troupe::troupe`.

#include "actors/embedding/driver.hpp"
#include "actors/embedding/trainer.hpp"
