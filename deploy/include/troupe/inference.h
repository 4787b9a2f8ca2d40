#ifndef TROUPE_INFERENCE_H
#define TROUPE_INFERENCE_H

/* <troupe/inference.hpp> for C, and for any language that can call C. Link `Troupe::c`, which is the shared
 * library libtroupe_c.so. A call that fails returns NULL or -1, and `troupe_last_error` says why. */

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* An exported policy. Any thread may use it. */
typedef struct troupe_server troupe_server;
/* One thread's way to a server, which it may outlive. */
typedef struct troupe_caller troupe_caller;

/* Of this thread's last failure, as UTF-8. It lasts until the next. */
const char* troupe_last_error(void);

/* From a file that `troupe export --format safetensors` wrote. */
troupe_server* troupe_server_open(const char* path);
void troupe_server_close(troupe_server* server);
/* Calls that are under way finish on the old policy, which stays if this fails. */
int troupe_server_swap_in(troupe_server* server, const char* path);

/* The numbers in one row of each. A mask has none for continuous actions, and a state none without recurrence. */
size_t troupe_observation_size(const troupe_server* server);
size_t troupe_action_size(const troupe_server* server);
size_t troupe_mask_size(const troupe_server* server);
size_t troupe_state_size(const troupe_server* server);
int troupe_takes_images(const troupe_server* server);
/* Likewise of an output of `troupe_compute`, or 0 if the policy has none of that name. */
size_t troupe_output_size(const troupe_server* server, const char* name);

troupe_caller* troupe_caller_open(const troupe_server* server, size_t most_rows);
void troupe_caller_close(troupe_caller* caller);

/* Writes the greedy actions for `rows` observations. `masks` may be NULL, to allow every choice. `states` is
 * NULL without recurrence; a row of it is 0 at the start of an episode, and is replaced by the next. */
int troupe_act(troupe_caller* caller, size_t rows, const float* observations, float* actions,
               const uint8_t* masks, float* states);
/* The same for images, each as [channels, height, width]. */
int troupe_act_on_images(troupe_caller* caller, size_t rows, const uint8_t* images, float* actions,
                         const uint8_t* masks, float* states);

/* The same for any output: "action"; "sample", an action as the policy would explore; "probabilities", "value"
 * or "q". `results` has room for `size` numbers in each row. Only the first two replace the states. */
int troupe_compute(troupe_caller* caller, const char* name, size_t rows, const float* observations,
                   float* results, size_t size, const uint8_t* masks, float* states);
int troupe_compute_on_images(troupe_caller* caller, const char* name, size_t rows, const uint8_t* images,
                             float* results, size_t size, const uint8_t* masks, float* states);
/* For "sample". */
void troupe_caller_seed(troupe_caller* caller, uint64_t seed);

#ifdef __cplusplus
}
#endif

#endif
