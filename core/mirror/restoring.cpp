#include "core/mirror/restoring.hpp"

#include <algorithm>

#include "core/checkpoint/checkpoint_store.hpp"
#include "core/mirror/lease.hpp"

namespace troupe {
namespace {

constexpr double look_seconds = 20;
constexpr double retry_seconds = 2;

class MirrorInUse : public Error {
 public:
  using Error::Error;
};

class Restorer {
 public:
  Restorer(const MirrorSettings& settings, const fs::path& folder, const Log& log)
      : settings_(settings),
        folder_(folder),
        incoming_(folder / mirror_folder_name / "incoming"),
        log_(log),
        remote_(Remote::open(settings.place)),
        lease_(*remote_, settings, [folder] { return folder; }),
        errand_(*remote_) {}

  void run(bool resumes) {
    const bool is_needed = resumes && lacks_checkpoints(folder_);
    const double deadline = remote_->now() + settings_.patience_seconds;
    for (bool told = false;; remote_->rest(retry_seconds)) {
      try {
        return consult(resumes, is_needed);
      } catch (const UsageError& error) {
        fail<UsageError>("cannot use the mirror {}: {}", settings_.place, error.what());
      } catch (const MirrorInUse&) {
        throw;
      } catch (const Error& error) {
        if (!is_needed)
          return say(Severity::warning, "cannot be reached, and will be tried again", error.what());
        if (remote_->now() > deadline) {
          fail("gave up on the mirror {} after {} s, and without it the run would start afresh: {}",
               settings_.place, settings_.patience_seconds, error.what());
        }
        if (!std::exchange(told, true))
          say(Severity::warning, "is awaited, since it may have a checkpoint", error.what());
      }
    }
  }

 private:
  using Holder = Lease::Standing::Holder;
  using Verb = Remote::Request::Verb;

  void consult(bool resumes, bool is_needed) {
    Lease::Standing standing = look();
    if (standing.holder == Holder::nobody) return;
    if (standing.holder == Holder::other_files || (standing.holder == Holder::another_run && !is_needed))
      lease_.refuse(standing);
    if (!resumes || (standing.holder == Holder::this_folder && !is_needed)) return;
    create_folder(folder_);
    File lock(folder_, File::Mode::read);
    if (!lock.try_lock()) fail<UsageError>("another process is training in {}", folder_.string());
    if (standing.holder != Holder::this_folder) {
      outwait(standing);
      lease_.inherit(standing);
    }
    if (!is_needed) return;
    // First, so that the writer before this one removes nothing more.
    lease_.renew(errand_, false, [] {});
    errand_.complete(3 * look_seconds);
    restore();
  }

  Lease::Standing look() {
    Lease::Standing found;
    lease_.look(errand_, [&](const Lease::Standing& standing) { found = standing; });
    errand_.complete(look_seconds);
    return found;
  }

  void outwait(Lease::Standing& standing) {
    if (standing.seconds_left > 0)
      say(Severity::info, "was not given up",
          fmt::format("waiting {:.0f} s to see that no run still uses it", standing.seconds_left));
    for (const double lapse = remote_->now() + standing.seconds_left; remote_->now() < lapse;) {
      remote_->rest(std::min(retry_seconds, lapse - remote_->now()));
      const std::string before = std::exchange(standing, look()).text;
      if (standing.text == before) continue;
      if (standing.seconds_left == 0) return;
      fail<MirrorInUse>("another run is using the mirror {}; stop it, or choose another place",
                        settings_.place);
    }
  }

  std::string answer_to(const Remote::Request& request) {
    std::string answer;
    errand_.ask(request, [&](const std::string& text) { answer = text; });
    errand_.complete(infinity);
    return answer;
  }

  /// The checkpoint is put in its place last, so a restore that is cut short begins again.
  void restore() {
    Inventory inventory(answer_to({Verb::list}));
    fs::remove_all(incoming_);
    const std::string checkpoint = fetch_newest(inventory, checkpoint_shelf, Load::everything);
    if (checkpoint.empty() && damaged_ > 0) fail<UsageError>("every checkpoint there is damaged");
    if (checkpoint.empty()) return;
    std::vector<std::string> paths = inventory.records();
    if (!paths.empty()) answer_to({Verb::download, "", incoming_, paths});
    if (const std::string best = fetch_newest(inventory, best_shelf, Load::weights); !best.empty())
      paths.push_back(best);
    paths.push_back(checkpoint);
    for (const std::string& path : paths) {
      create_folder((folder_ / path).parent_path());
      fs::remove_all(folder_ / path);
      rename_durably(incoming_ / path, folder_ / path);
    }
    fs::remove_all(incoming_);
    log_(Severity::info, fmt::format("took {} from the mirror {}", checkpoint, settings_.place));
  }

  /// Its path within the run, or nothing.
  std::string fetch_newest(Inventory& inventory, const std::string& shelf, Load load) {
    for (const auto& [number, copy] : inventory.on(shelf)) {
      if (!copy.has_manifest) continue;
      const fs::path folder = incoming_ / copy.folder;
      answer_to({Verb::download, copy.folder, folder, copy.files});
      try {
        read_checkpoint(folder, load);
        for (const std::string& name : copy.files) File(folder / name, File::Mode::read).sync();
        return copy.folder;
      } catch (const UsageError&) {
        throw;
      } catch (const FileError&) {
        throw;
      } catch (const Error& error) {
        say(Severity::warning, fmt::format("has a damaged {}, which is skipped", copy.folder), error.what());
        // A manifest that was cut short belongs to a copy that was never finished.
        damaged_ += read_text(folder / manifest_name, manifest_limit).ends_with("\n}\n") ? 1 : 0;
        fs::remove_all(folder);
      }
    }
    return "";
  }

  void say(Severity severity, const std::string& what, const std::string& more) const {
    log_(severity, fmt::format("the mirror {} {}: {}", settings_.place, what, more));
  }

  const MirrorSettings& settings_;
  fs::path folder_, incoming_;
  const Log& log_;
  std::unique_ptr<Remote> remote_;
  Lease lease_;
  Errand errand_;
  size_t damaged_ = 0;
};

}  // namespace

bool lacks_checkpoints(const fs::path& folder) {
  const CheckpointStore::Search search = CheckpointStore(folder).newest_whole(Load::settings);
  return !search.checkpoint && search.skipped.empty();
}

void consult_mirror(const MirrorSettings& settings, const fs::path& folder, bool resumes, const Log& log) {
  if (settings.place.empty()) return;
  const std::string run = (fs::weakly_canonical(fs::absolute(folder)) / "").string();
  if (settings.place.starts_with('/') &&
      (fs::weakly_canonical(settings.place) / "").string().starts_with(run))
    fail<UsageError>("the mirror {} is within the run's folder, and would be lost with it", settings.place);
  Restorer(settings, folder, log).run(resumes);
}

}  // namespace troupe
