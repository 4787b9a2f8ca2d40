/* Prints a policy's action for 0.5, that its probabilities sum to 1, and then two errors. */

#include <stdio.h>
#include <string.h>

#include <troupe/inference.h>

int main(int argc, char** argv) {
  troupe_server* server = troupe_server_open(argv[argc - 1]);
  troupe_caller* caller = troupe_caller_open(server, 1);
  const float seen[2] = {0.5F, 0.5F};
  float action[2];
  if (troupe_server_swap_in(server, argv[argc - 1]) != 0 || troupe_observation_size(server) != 1) return 1;
  if (troupe_output_size(server, "probabilities") != 2) return 1;
  troupe_server_close(server);
  if (troupe_act(caller, 1, seen, action, NULL, NULL) != 0) return 1;
  printf("%g\n", action[0]);
  if (troupe_compute(caller, "probabilities", 1, seen, action, 2, NULL, NULL) != 0) return 1;
  printf("probabilities sum to %.3g\n", action[0] + action[1]);
  if (troupe_act(caller, 2, seen, action, NULL, NULL) != 0) puts(troupe_last_error());
  troupe_caller_close(caller);
  if (!troupe_server_open("/nowhere") && strstr(troupe_last_error(), "/nowhere")) puts("cannot open");
  return 0;
}
