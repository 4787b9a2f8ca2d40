#include "deploy/product/cli/teacher.hpp"

#include "core/offline/data_set.hpp"
#include "core/offline/recording.hpp"

namespace troupe::cli {
namespace {

/// The teacher of an offline run that has no data set yet, on that run's seed and environment; or null.
std::shared_ptr<const RunSpec> find_teacher(const RunSpec& spec) {
  const auto& offline = spec.plan.offline;
  if (!offline || offline->teacher.empty()) return nullptr;
  if (!offline->paths.empty()) {
    print_log(Severity::info, "offline.path is given, so the teacher is not needed");
    return nullptr;
  }
  const Config& config = spec.config();
  const auto own = Config::load(offline->teacher);
  if (own->algorithm->offline() || own->env.id != config.env.id) {
    config.refuse("offline.teacher", "the teacher must learn by playing {}", config.env.id);
  }
  std::vector<std::string> shared;
  for (const Option& option : config.options()) {
    const bool sets_the_scene = option.key == "seed" || option.key.starts_with("env.");
    // Beside a native environment, the student's interpreter serves only to read data.
    if (option.key == "env.python" && !config.env.is_python()) continue;
    if (sets_the_scene && option.applies() && !option.text().empty() && option.text() != "\"\"")
      shared.push_back(option.key + "=" + option.text());
  }
  auto own_config = Config::load(offline->teacher, shared);
  own_config->code_folders = config.code_folders;
  auto teacher = RunSpec::resolve(std::move(own_config));
  if (teacher->policies.size() != 1) config.refuse("offline.teacher", "the teacher must have one policy");
  return teacher;
}

void record_teacher(const SavedRun& teacher, const RunSpec& student, const fs::path& file) {
  const OfflinePlan& offline = student.plan.offline.value();
  std::vector<Batch> tables;
  for (const auto& [behaviour, steps] :
       {std::pair{Behaviour::random, offline.random_steps}, {Behaviour::greedy, offline.teacher_steps}}) {
    if (steps > 0)
      tables.push_back(
          record_episodes(teacher, {.behaviour = behaviour, .seed = student.config().seed, .steps = steps}));
  }
  write_data_set(file, concatenate(tables), student.config().env.id);
}

}  // namespace

Teacher::Teacher(const RunSpec& student) : spec_(find_teacher(student)) {}

int Teacher::teach(std::shared_ptr<const RunSpec>& student, const Arguments& arguments,
                   const fs::path& folder) const {
  if (!spec_) return 0;
  if (!arguments.resume) RunFolder::require_unused(folder);
  const fs::path data = folder / "data.safetensors";
  if (!fs::exists(data)) {
    if (RunFolder::holds_run(folder)) {
      fail<UsageError>(
          "the run in {} did not make its own data; give its offline.path, or choose another --out",
          folder.string());
    }
    const Finish finish = watch_training(spec_, folder / "teacher", arguments.resume);
    if (finish.status != 0) return finish.status;
    record_teacher(open_own_run(finish.spec, folder / "teacher", print_log), *student, data);
  }
  Arguments with_data = arguments;
  with_data.out = folder.string();
  with_data.overrides.push_back("offline.path=" + in_quotes(data.string()));
  student = resolve(with_data, student->config().nodes.clustered() ? Layout::nodes : Layout::one_process);
  return 0;
}

}  // namespace troupe::cli
