#include "core/run/run_folder.hpp"
#include "deploy/cli/commands.hpp"
#include "deploy/cli/console.hpp"
#include "deploy/cli/folders.hpp"
#include "deploy/cli/report/page.hpp"

namespace troupe::cli {

int write_report(const Arguments& arguments) {
  const fs::path file = arguments.out.empty() ? "report.html" : arguments.out;
  require_replaceable(file, arguments);
  std::vector<report::History> runs;
  std::vector<report::Sweep> sweeps;
  for (const std::string& folder : arguments.runs) {
    if (const auto sweep = report::Sweep::read(folder)) {
      std::ranges::transform(sweeps.emplace_back(*sweep).runs, std::back_inserter(runs),
                             report::History::read);
    } else {
      runs.push_back(report::History::read(is_best_folder(folder) ? fs::canonical(folder).parent_path()
                                                                  : fs::path(folder)));
    }
  }
  if (file.has_parent_path()) create_folder(file.parent_path());
  replace_file(file,
               report::make_page(report::group_by_settings(std::move(runs)), sweeps, arguments.metrics));
  print_result(file.string() + "\n");
  return 0;
}

}  // namespace troupe::cli
