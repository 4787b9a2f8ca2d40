#pragma once

// The whole command line, with whatever your program has registered: `troupe::main`. Link `Troupe::main`.

namespace troupe {

/// The whole `troupe` command line. Returns the exit status: 0 done, 1 failed while running, 2 bad
/// usage or config, 128 + N after signal N.
int main(int argc, const char* const* argv);

}  // namespace troupe
