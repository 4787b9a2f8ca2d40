#include <stdexcept>
#include <string>

#include <troupe/inference.h>
#include <troupe/inference.hpp>

#include "deploy/inference/c_calls.hpp"

// NOLINTBEGIN(readability-identifier-naming): C's own names.
struct troupe_server {
  troupe::inference::Server server;
};

struct troupe_caller {
  troupe::inference::Caller caller;
  size_t most_rows, observation, action, mask, state;
};
// NOLINTEND(readability-identifier-naming)

namespace {

using namespace troupe::c_api;

template <class T>
std::span<T> rows_of(T* first, size_t rows, size_t width) {
  return {first, first ? rows * width : 0};
}

template <class T, class Act>
int act(troupe_caller* given, Act method, const char* name, size_t rows, const T* observations,
        float* results, size_t size, const uint8_t* masks, float* states) {
  return guarded(-1, [&] {
    troupe_caller& own = *required(given, "caller");
    if (rows > own.most_rows)
      throw std::invalid_argument("the caller has room for " + std::to_string(own.most_rows) + " rows, not " +
                                  std::to_string(rows));
    if (rows == 0) return 0;
    (own.caller.*method)(
        required(name, "name"), rows_of(required(observations, "observations"), rows, own.observation),
        rows_of(required(results, name == std::string_view("action") ? "actions" : "results"), rows, size),
        rows_of(masks, rows, own.mask), rows_of(states, rows, own.state));
    return 0;
  });
}

}  // namespace

const char* troupe_last_error() {
  return last_error.c_str();
}

troupe_server* troupe_server_open(const char* path) {
  return guarded<troupe_server*>(
      nullptr, [&] { return new troupe_server{troupe::inference::Server(required(path, "path"))}; });
}

void troupe_server_close(troupe_server* server) {
  delete server;
}

int troupe_server_swap_in(troupe_server* server, const char* path) {
  return guarded(-1, [&] { return required(server, "server")->server.swap_in(required(path, "path")), 0; });
}

size_t troupe_observation_size(const troupe_server* server) {
  return server ? server->server.observation_size() : 0;
}

size_t troupe_action_size(const troupe_server* server) {
  return server ? server->server.action_size() : 0;
}

size_t troupe_mask_size(const troupe_server* server) {
  return server ? server->server.mask_size() : 0;
}

size_t troupe_state_size(const troupe_server* server) {
  return server ? server->server.state_size() : 0;
}

size_t troupe_output_size(const troupe_server* server, const char* name) {
  return server && name ? server->server.output_size(name) : 0;
}

int troupe_takes_images(const troupe_server* server) {
  return server && server->server.takes_images() ? 1 : 0;
}

troupe_caller* troupe_caller_open(const troupe_server* server, size_t most_rows) {
  return guarded<troupe_caller*>(nullptr, [&] {
    const troupe::inference::Server& own = required(server, "server")->server;
    return new troupe_caller{troupe::inference::Caller(own, most_rows),
                             most_rows,
                             own.observation_size(),
                             own.action_size(),
                             own.mask_size(),
                             own.state_size()};
  });
}

void troupe_caller_close(troupe_caller* caller) {
  delete caller;
}

int troupe_act(troupe_caller* caller, size_t rows, const float* observations, float* actions,
               const uint8_t* masks, float* states) {
  return troupe_compute(caller, "action", rows, observations, actions, caller ? caller->action : 0, masks,
                        states);
}

int troupe_act_on_images(troupe_caller* caller, size_t rows, const uint8_t* images, float* actions,
                         const uint8_t* masks, float* states) {
  return troupe_compute_on_images(caller, "action", rows, images, actions, caller ? caller->action : 0, masks,
                                  states);
}

int troupe_compute(troupe_caller* caller, const char* name, size_t rows, const float* observations,
                   float* results, size_t size, const uint8_t* masks, float* states) {
  return act(caller, &troupe::inference::Caller::compute, name, rows, observations, results, size, masks,
             states);
}

int troupe_compute_on_images(troupe_caller* caller, const char* name, size_t rows, const uint8_t* images,
                             float* results, size_t size, const uint8_t* masks, float* states) {
  return act(caller, &troupe::inference::Caller::compute_on_images, name, rows, images, results, size, masks,
             states);
}

void troupe_caller_seed(troupe_caller* caller, uint64_t seed) {
  if (caller) caller->caller.seed(seed);
}
