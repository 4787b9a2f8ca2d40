#include <cstdlib>

#include <troupe/main.hpp>

int main(int argc, char** argv) {
  // Without static destructors, which a hung worker's thread could still be relying on.
  std::quick_exit(troupe::main(argc, argv));
}
