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
  auto teacher = resolve(offline->teacher, shared, Layout::one_process);
  if (teacher->policies.size() != 1) config.refuse("offline.teacher", "the teacher must have one policy");
  return teacher;
}

void record_teacher(const fs::path& run, const RunSpec& teaching, const RunSpec& student,
                    const fs::path& file) {
  const OfflinePlan& offline = student.plan.offline.value();
  // Any encoder is made anew, so that no code in the folder need be trusted.
  const std::string& encoder = teaching.config().model.torch;
  const std::vector<std::string> overrides(encoder.empty() ? 0 : 1, "model.torch=" + in_quotes(encoder));
  const SavedRun teacher = open_saved_run(run, overrides, print_log);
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
    if (const int status = watch_training(spec_, folder / "teacher", arguments.resume).status; status != 0)
      return status;
    record_teacher(folder / "teacher", *spec_, *student, data);
  }
  std::vector<std::string> overrides = arguments.overrides;
  overrides.push_back("offline.path=" + in_quotes(data.string()));
  student = resolve(arguments.path, overrides,
                    student->config().nodes.clustered() ? Layout::nodes : Layout::one_process);
  return 0;
}

}  // namespace troupe::cli
