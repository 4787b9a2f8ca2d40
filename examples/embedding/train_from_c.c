/* Trains two kinds of entity in a C program's own tick: heaters, which hold a room at its set point, and lifts,
 * which go to the floor that called them. It prints each kind's mean return before and after.
 *
 *   train_from_c RUN_FOLDER */

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include <troupe/training.h>

enum { ENTITIES = 32, EPISODE_STEPS = 20, FLOORS = 9 };

static const char* const config =
    "algorithm.name = 'ppo'\n"
    "stop.env_steps = 100_000\n"
    "[env]\n"
    "id = 'host'\n"
    "when_full = 'wait'\n" /* This world ticks as fast as it can. */
    "kinds.heater.observation = { kind = 'box', size = 2 }\n"
    "kinds.heater.action = { kind = 'box', low = [0], high = 3 }\n"
    "kinds.lift.observation = { kind = 'box', size = 2 }\n"
    "kinds.lift.action = { kind = 'discrete', n = 3 }\n"
    "kinds.lift.masked = true\n";

typedef struct {
  float seen[2]; /* Where it is, and where it should be: in degrees, or floors. */
  uint8_t allowed[3];
  int steps;
} Entity;

static Entity world[ENTITIES];

static void check(int is_fine) {
  if (is_fine) return;
  fprintf(stderr, "train_from_c: %s\n", troupe_last_error());
  exit(1);
}

static void print_log(void* stream, int is_warning, const char* text) {
  fprintf(stream, "%s%s\n", is_warning ? "warning: " : "", text);
}

static int is_lift(uint64_t id) {
  return id % 2 == 1;
}

static troupe_observation view_of(uint64_t id) {
  Entity* entity = &world[id];
  entity->allowed[0] = entity->seen[0] > 0;
  entity->allowed[1] = 1;
  entity->allowed[2] = entity->seen[0] < FLOORS - 1;
  const troupe_observation view = {entity->seen, sizeof entity->seen, entity->allowed, is_lift(id) ? 3 : 0};
  return view;
}

static void begin(troupe_driver* driver, uint64_t id, int explores) {
  for (int i = 0; i < 2; ++i) world[id].seen[i] = (float)(rand() % FLOORS + (is_lift(id) ? 0 : 16));
  world[id].steps = 0;
  const troupe_observation view = view_of(id);
  check(troupe_driver_begin(driver, id, is_lift(id) ? "lift" : "heater", &view) == 0);
  check(troupe_driver_choose(driver, id, explores) == 0);
}

/* One episode of every entity. It adds each kind's mean return to `returns`. */
static void play(troupe_driver* driver, int explores, double returns[2]) {
  for (uint64_t id = 0; id < ENTITIES; ++id) begin(driver, id, explores);
  const troupe_action* actions = NULL;
  for (int64_t count; (count = troupe_driver_act(driver, &actions)) != 0;) {
    check(count > 0);
    for (int64_t i = 0; i < count; ++i) {
      const uint64_t id = actions[i].entity;
      Entity* entity = &world[id];
      /* A lift goes down, stays or goes up. A room loses heat to the 10 degrees outside. */
      entity->seen[0] += actions[i].values[0] - (is_lift(id) ? 1 : 0.15F * (entity->seen[0] - 10));
      const float reward = -fabsf(entity->seen[0] - entity->seen[1]);
      returns[is_lift(id)] += reward / (ENTITIES / 2.0);
      const troupe_observation view = view_of(id);
      const int status = ++entity->steps == EPISODE_STEPS ? TROUPE_TRUNCATED : TROUPE_ACTING;
      check(troupe_driver_observe(driver, id, &view, reward, status) == 0);
    }
  }
}

static void print_scores(troupe_driver* driver, const char* when) {
  enum { ROUNDS = 10 };
  double returns[2] = {0, 0};
  for (int round = 0; round < ROUNDS; ++round) play(driver, 0, returns);
  printf("{\"when\": \"%s\", \"heater\": %.2f, \"lift\": %.2f}\n", when, returns[0] / ROUNDS, returns[1] / ROUNDS);
}

int main(int argc, char** argv) {
  if (argc != 2) return fprintf(stderr, "usage: train_from_c RUN_FOLDER\n"), 2;
  const troupe_options options = {
      .size = sizeof options, .config_text = config, .folder = argv[1], .resume = 1, .log = print_log, .context = stderr};
  troupe_trainer* trainer = troupe_trainer_open(&options);
  check(trainer != NULL);
  troupe_driver* driver = troupe_driver_open(trainer);
  check(driver != NULL);
  print_scores(driver, "before");

  double ignored[2] = {0, 0};
  while (troupe_trainer_wait(trainer, 0) == 0) play(driver, 1, ignored);
  troupe_driver_close(driver);
  check(troupe_trainer_close(trainer, 60) == 0);

  driver = troupe_driver_open_saved(argv[1], 0);
  check(driver != NULL);
  print_scores(driver, "after");
  troupe_driver_close(driver);
  return 0;
}
