#include "core/run/inheritance.hpp"
#include "core/run/preflight.hpp"
#include "deploy/cli/folders.hpp"
#include "deploy/cli/greedy_gap.hpp"
#include "deploy/cli/teacher.hpp"

namespace troupe::cli {

int train(const Arguments& given) {
  ignore_write_signals();
  const Arguments arguments = after_mirror(given);
  auto spec = resolve(arguments, Layout::one_process);
  const ChosenFolder folder(arguments);
  spec = inherit(spec, arguments.resume ? folder.path() : fs::path(), print_log);
  check_machine(*spec, spec->config().nodes.head(), print_log);
  const Teacher teacher(*spec);
  if (const int status = teacher.teach(spec, arguments, folder.path()); status != 0) return status;
  const Finish finish = watch_training(spec, folder.path(), arguments.resume);
  if (finish.status == 0) check_greedy_gap(finish.spec, folder.path());
  print_outcome(*spec, finish.result, folder.path());
  return finish.status;
}

}  // namespace troupe::cli
