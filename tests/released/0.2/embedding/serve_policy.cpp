// Serves an exported policy without libtorch. Usage: serve_policy FILE
// Each line in has an observation's numbers, and then any mask's. A line `load FILE` swaps in another policy,
// and a line `reset` starts an episode for a recurrent one.

#include <iomanip>
#include <iostream>
#include <iterator>
#include <sstream>
#include <vector>

#include <troupe/inference.hpp>

int main(int argc, char** argv) try {
  if (argc != 2) throw std::runtime_error("usage: serve_policy FILE");
  troupe::inference::Server server(argv[1]);
  troupe::inference::Caller caller(server);
  std::vector<float> action(server.action_size());
  std::vector<float> state(server.state_size());
  for (std::string line; std::getline(std::cin, line);) {
    if (line.starts_with("load ")) {
      server.swap_in(line.substr(5));
      continue;
    }
    if (line == "reset") {
      state.assign(state.size(), 0);
      continue;
    }
    std::istringstream words(line);
    const std::vector<float> numbers(std::istream_iterator<float>{words}, {});
    const auto observation = std::span(numbers).first(std::min(numbers.size(), server.observation_size()));
    const std::vector<uint8_t> mask(numbers.begin() + std::ssize(observation), numbers.end());
    if (server.takes_images()) {
      caller.act_on_images(std::vector<uint8_t>(observation.begin(), observation.end()), action, mask, state);
    } else {
      caller.act(observation, action, mask, state);
    }
    for (const float value : action) std::cout << std::setprecision(9) << value << ' ';
    std::cout << '\n' << std::flush;
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
