#ifndef TROUPE_TRAINING_H
#define TROUPE_TRAINING_H

/* <troupe/trainer.hpp>, <troupe/node.hpp> and <troupe/driver.hpp> for C, and for any language that can call C.
 * Link `Troupe::c_training`, which is libtroupe.so. That has all of <troupe/inference.h> too, so leave out
 * libtroupe_c.so. A call that fails returns NULL or -1, and `troupe_last_error` says why. No exception leaves
 * any of them. Texts are UTF-8, and nothing that a call is given is kept. */

#include <troupe/inference.h>

#ifdef __cplusplus
extern "C" {
#endif

/* One training run. Any thread may use it. */
typedef struct troupe_trainer troupe_trainer;
/* Chooses actions for entities that you step. It belongs to one thread at a time, and may outlive its trainer. */
typedef struct troupe_driver troupe_driver;

/* Set `size` to sizeof(troupe_options), and whatever you leave out to 0. */
typedef struct troupe_options {
  size_t size;
  const char* config_file; /* A TOML file, */
  const char* config_text; /* or its text. */
  const char* const* settings; /* Each is KEY=VALUE, as after --set. */
  size_t setting_count;
  const char* folder;
  int resume; /* Go on from what is in the folder, if anything is. */
  size_t threads; /* The most that may compute. */
  const char* node; /* Run this node of the config's cluster, and not the whole run. */
  /* These are called on the run's threads, one at a time, until `troupe_trainer_close` returns. They may call
   * `troupe_trainer_metric` and `troupe_trainer_interrupt`, and must not unwind. A report is one JSON object. */
  void (*log)(void* context, int is_warning, const char* text);
  void (*on_report)(void* context, const char* report);
  void* context;
} troupe_options;

/* Starts training. */
troupe_trainer* troupe_trainer_open(const troupe_options* options);
/* Saves a checkpoint, ends the run, and frees the trainer whatever happens. It fails if the run has failed, or has
 * not ended within the time; that is then left to end in the background. Close the drivers first, so that
 * their last steps count. */
int troupe_trainer_close(troupe_trainer* trainer, double seconds);

/* The last known value, such as of "episode_return"; NaN if there is none. */
double troupe_trainer_metric(const troupe_trainer* trainer, const char* name);

/* The controls. Each that takes `seconds` fails if it takes longer. They wait, so keep them out of the tick. */
int troupe_trainer_checkpoint(troupe_trainer* trainer, double seconds);
int troupe_trainer_pause(troupe_trainer* trainer, double seconds);
int troupe_trainer_resume(troupe_trainer* trainer);
int troupe_trainer_change(troupe_trainer* trainer, const char* const* settings, size_t count, double seconds);
int troupe_trainer_load_weights(troupe_trainer* trainer, const char* run, double seconds);
/* As .safetensors or .onnx. `policy` may be NULL where there is one. */
int troupe_trainer_export(troupe_trainer* trainer, const char* file, const char* policy, double seconds);

/* Asks the run to save a checkpoint and end. */
int troupe_trainer_interrupt(troupe_trainer* trainer);
/* 1 once the run has ended, 0 if it has not within the time, and -1 if it has failed. */
int troupe_trainer_wait(troupe_trainer* trainer, double seconds);
/* That of a run that has ended, as in its result.json. It lasts as long as the trainer. */
const char* troupe_trainer_result(troupe_trainer* trainer);

/* Floats, or an image's bytes; and with `masked`, a flag for each choice. */
typedef struct troupe_observation {
  const void* data;
  size_t bytes;
  const uint8_t* mask;
  size_t choices;
} troupe_observation;

typedef struct troupe_action {
  uint64_t entity;
  const float* values; /* In the environment's units. A choice is its index. */
  size_t size;
} troupe_action;

enum { TROUPE_ACTING = 0, TROUPE_TERMINATED = 1, TROUPE_TRUNCATED = 2 };

/* For a run with env.id = "host". It waits for the first weights. */
troupe_driver* troupe_driver_open(troupe_trainer* trainer);
/* One that only acts, on the weights of a run folder or a checkpoint. */
troupe_driver* troupe_driver_open_saved(const char* run, int explores);
/* Truncates the open episodes, and hands over their steps. */
void troupe_driver_close(troupe_driver* driver);
/* Feeds this trainer from its next weights on. It does not wait. */
int troupe_driver_join(troupe_driver* driver, troupe_trainer* trainer);
/* For one that only acts: a run, a checkpoint, or one policy as safetensors. */
int troupe_driver_load_weights(troupe_driver* driver, const char* run);

/* Begins an episode for an entity of one of env.kinds. */
int troupe_driver_begin(troupe_driver* driver, uint64_t entity, const char* kind, const troupe_observation* first);
/* What an entity sees, and what its last action has earned. Where there is one kind, a new entity begins an
 * episode. A call that fails changes nothing. */
int troupe_driver_observe(troupe_driver* driver, uint64_t entity, const troupe_observation* observation, float reward,
                          int status);
/* For the rest of the entity's episode. Greedy steps are not learnt from. */
int troupe_driver_choose(troupe_driver* driver, uint64_t entity, int explores);
/* For every entity that is waiting, in the order in which they were observed. It returns how many those are. The
 * actions last until the next call of this. */
int64_t troupe_driver_act(troupe_driver* driver, const troupe_action** actions);
/* For an entity that has gone without an outcome. */
int troupe_driver_remove(troupe_driver* driver, uint64_t entity);
/* Hands over its steps now. */
int troupe_driver_flush(troupe_driver* driver);

/* The fragments that wait for the learner, the steps that a full queue has cost, and the updates behind the
 * weights in use. */
int64_t troupe_driver_queued(const troupe_driver* driver);
int64_t troupe_driver_dropped(const troupe_driver* driver);
int64_t troupe_driver_updates(const troupe_driver* driver);

#ifdef __cplusplus
}
#endif

#endif
