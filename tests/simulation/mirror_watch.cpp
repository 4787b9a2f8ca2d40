#include "tests/simulation/mirror_watch.hpp"

#include "core/checkpoint/checkpoint.hpp"
#include "core/mirror/layout.hpp"
#include "tests/simulation/violation.hpp"

namespace troupe::simulation {

MirrorWatch::MirrorWatch(Timeline& timeline, fs::path scratch) : scratch_(std::move(scratch)) {
  store_.clock = [&timeline] { return timeline.seconds(); };
  store_.may_step = [this, &timeline] {
    if (store_.now() < fails_until_ && timeline.chance(0.2)) fail("the storage is away");
    return timeline.chance(0.6);
  };
  store_.on_change = [this](const std::string& path, bool is_complete) { on_change(path, is_complete); };
}

void MirrorWatch::on_change(const std::string& path, bool is_complete) {
  const fs::path folder = fs::path(path).parent_path();
  const std::string shelf = folder.parent_path().string();
  if (shelf != checkpoint_shelf && shelf != best_shelf) return;
  require(sealed_[shelf] != folder, "the mirror's last whole checkpoint has lost {}", path);
  if (!is_complete || fs::path(path).filename() != manifest_name || !has(path)) return;
  require(folder.string() > sealed_[shelf], "{} has come after {}", folder.string(), sealed_[shelf]);
  sealed_[shelf] = folder.string();
  fs::remove_all(scratch_);
  create_folder(scratch_);
  for (const auto& [name, contents] : store_.files) {
    if (fs::path(name).parent_path() == folder)
      File(scratch_ / fs::path(name).filename(), File::Mode::overwrite).write(contents);
  }
  try {
    const int64_t steps = read_checkpoint(scratch_, Load::everything).tally.env_steps;
    if (shelf != checkpoint_shelf) return;
    require(steps >= sealed_steps_.value_or(0), "the mirror has gone back");
    sealed_steps_ = steps;
  } catch (const Error& error) {
    require(false, "{} has its manifest, and does not open: {}", folder.string(), error.what());
  }
}

}  // namespace troupe::simulation
