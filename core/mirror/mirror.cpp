#include "core/mirror/mirror.hpp"

#include <algorithm>

#include "core/checkpoint/checkpoint_store.hpp"

namespace troupe {
namespace {

std::vector<std::string> records_in(const fs::path& run) {
  std::vector<std::string> records;
  for (auto entry = fs::recursive_directory_iterator(run); entry != fs::end(entry); ++entry) {
    const std::string path = entry->path().lexically_relative(run).string();
    if (!path.starts_with("best-")) entry.disable_recursion_pending();
    if (is_record(path) && entry->is_regular_file()) records.push_back(path);
  }
  std::ranges::sort(records);
  return records;
}

/// A copy must see a file that neither grows nor goes. It keeps its time, by which an unchanged one is known.
void stage_file(const fs::path& file, const fs::path& staged) {
  fs::create_directories(staged.parent_path());
  const bool may_grow = file.extension() == ".jsonl" || file.filename().string().starts_with("events.");
  std::error_code no_link;
  if (!may_grow) fs::create_hard_link(file, staged, no_link);
  if (!may_grow && !no_link) return;
  const fs::file_time_type time = fs::last_write_time(file);
  fs::copy_file(file, staged);
  fs::last_write_time(staged, time);
}

void stage_checkpoint(const fs::path& checkpoint, const fs::path& stage) {
  fs::remove_all(stage);
  for (const auto& entry : fs::directory_iterator(checkpoint))
    stage_file(entry.path(), stage / entry.path().filename());
  if (!fs::exists(checkpoint)) fail("{} was replaced by a newer one", checkpoint.string());
}

void add_paths(const Inventory::Copy& copy, std::vector<std::string>& paths) {
  for (const std::string& name : copy.files) paths.push_back(copy.folder + "/" + name);
}

}  // namespace

Mirror::Mirror(std::shared_ptr<const Folder> run, const MirrorSettings& settings)
    : run_(std::move(run)),
      settings_(settings),
      remote_(Remote::open(settings.place)),
      lease_(*remote_, settings, [this] { return run_->path(); }),
      copying_(*remote_),
      renewing_(*remote_),
      backoff_(settings.renewal_seconds) {}

std::optional<Mirrored> Mirror::advance() {
  try {
    if (run_->deleted() && !is_over_) fail<UsageError>("the run's folder was deleted");
    renewing_.advance();
    copying_.advance();
    begin_what_is_due();
  } catch (const std::exception& error) {
    is_behind_ = true;
    is_releasing_ = false;
    delay_ = std::max(backoff_.next(), settings_.renewal_seconds / 100);
    since_failure_.lap();
    return Mirrored{wanted_, error.what(), dynamic_cast<const UsageError*>(&error) != nullptr};
  }
  return std::exchange(outcome_, {});
}

void Mirror::begin_what_is_due() {
  if (is_over_ || since_failure_.seconds() < delay_) return;
  if (!renewing_.busy() &&
      (is_releasing_ || !lease_.is_held() || since_renewal_.seconds() >= settings_.renewal_seconds)) {
    since_renewal_.lap();
    lease_.renew(renewing_, is_releasing_, [this, releases = is_releasing_] {
      if (releases) is_over_ = true, outcome_ = {begun_, ""};
    });
  }
  if (copying_.busy() || !lease_.is_held() || !std::exchange(is_behind_, false)) return;
  begun_ = wanted_;
  copying_.ask({Remote::Request::Verb::list}, [this](const std::string& listing) {
    inventory_.emplace(listing);
    const auto checkpoint = [this] { copy_newest(checkpoint_shelf, settings_.keep, [this] { conclude(); }); };
    const auto best = [this, checkpoint] { copy_newest(best_shelf, 1, checkpoint); };
    lease_.verify(copying_, [this, best] { copy_records(best); });
  });
}

/// They go before the checkpoint, since a resume cuts the reports back to that.
void Mirror::copy_records(const Next& next) {
  const std::vector<std::string> own = records_in(run_->path());
  std::vector<std::string> stale;
  for (const std::string& record : inventory_.value().records()) {
    if ((record == "paused" || record == "result.json") && std::ranges::count(own, record) == 0)
      stale.push_back(record);
  }
  for (const char* shelf : {checkpoint_shelf, best_shelf}) {
    auto& copies = inventory_.value().on(shelf);
    for (const auto& [number, copy] : copies) {
      if (!copy.has_manifest) add_paths(copy, stale);
    }
    std::erase_if(copies, [](const auto& entry) { return !entry.second.has_manifest; });
  }
  fs::remove_all(stage());
  for (const std::string& record : own) stage_file(run_->path() / record, stage() / record);
  copying_.ask({Remote::Request::Verb::refresh, "", stage(), own},
               [this, stale, next](const std::string&) { remove(stale, next); });
}

void Mirror::copy_newest(const std::string& shelf, size_t keep, const Next& next) {
  const auto& copies = inventory_.value().on(shelf);
  if (!copies.empty() && !manifests_.contains(shelf)) {
    return copying_.ask({Remote::Request::Verb::read, copies.begin()->second.folder + "/" + manifest_name},
                        [this, shelf, keep, next](const std::string& text) {
                          manifests_[shelf] = text;
                          copy_newest(shelf, keep, next);
                        });
  }
  const fs::path newest =
      CheckpointStore((run_->path() / shelf).parent_path()).newest_whole(Load::settings).folder;
  if (newest.empty() ||
      (!copies.empty() && manifests_[shelf] == read_text(newest / manifest_name, manifest_limit)))
    return next();
  stage_checkpoint(newest, stage());
  commit(shelf, std::stoull(newest.filename().string()), keep, next);
}

void Mirror::commit(const std::string& shelf, uint64_t own_number, size_t keep, const Next& next) {
  const auto& copies = inventory_.value().on(shelf);
  const std::string folder =
      fmt::format("{}/{:06}", shelf, std::max(own_number, copies.empty() ? 0 : copies.begin()->first + 1));
  std::vector<std::string> body, outdated;
  for (const auto& entry : fs::directory_iterator(stage())) {
    if (entry.path().filename() != manifest_name) body.push_back(entry.path().filename().string());
  }
  std::ranges::sort(body);
  for (size_t kept = 1; const auto& [number, copy] : copies) {
    if (++kept > keep) add_paths(copy, outdated);
  }
  const auto prune = [this, shelf, outdated, next](const std::string&) {
    manifests_[shelf] = read_text(stage() / manifest_name, manifest_limit);
    remove(outdated, next);
  };
  const auto seal = [this, shelf, folder, prune] {
    manifests_.erase(shelf);
    copying_.ask({Remote::Request::Verb::upload, folder, stage(), {manifest_name}}, prune);
  };
  copying_.ask({Remote::Request::Verb::upload, folder, stage(), body},
               [this, seal](const std::string&) { lease_.verify(copying_, seal); });
}

void Mirror::remove(std::vector<std::string> files, const Next& next) {
  if (files.empty()) return next();
  copying_.ask({Remote::Request::Verb::remove, "", {}, std::move(files)},
               [next](const std::string&) { next(); });
}

void Mirror::conclude() {
  fs::remove_all(stage());
  is_releasing_ = begun_.is_last;
  if (!begun_.is_last) outcome_ = {begun_, ""};
}

}  // namespace troupe
