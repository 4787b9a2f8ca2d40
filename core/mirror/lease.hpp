#pragma once

#include "core/mirror/layout.hpp"
#include "core/mirror/remote.hpp"

namespace troupe {

/// Who may write to a mirror. A file there names the writer, and the run's folder remembers the names that it
/// has used. Each life of a run takes a new name, so a copy of its folder, or a life that was taken for dead,
/// finds itself shut out.
class Lease {
 public:
  struct Standing {
    enum class Holder : uint8_t { nobody, this_folder, its_original, another_run, other_files };
    Holder holder = Holder::nobody;
    std::string writer = {};
    double seconds_left = 0;  ///< Until it lapses, unless it is renewed.
    std::string text = {};    ///< It changes with each renewal.
  };

  /// `locate` gives the run's folder, wherever it is by then.
  Lease(Remote& remote, MirrorSettings settings, std::function<fs::path()> locate);

  void look(Errand& errand, const std::function<void(const Standing&)>& then);
  /// Goes on only if this run may write. Otherwise the errand throws `UsageError`.
  void verify(Errand& errand, const std::function<void()>& then);
  /// Takes the lease or extends it; or gives it up, so that a successor need not wait.
  void renew(Errand& errand, bool releases, const std::function<void()>& then);
  /// Makes this folder the successor of a writer whose lease has lapsed.
  void inherit(const Standing& standing);

  /// Whether the mirror is known to name this life.
  bool is_held() const { return is_held_; }
  /// Throws `UsageError` with the reason that this run may not write there.
  [[noreturn]] void refuse(const Standing& standing) const;

 private:
  void remember() const;

  Remote& remote_;
  MirrorSettings settings_;
  std::function<fs::path()> locate_;
  std::string own_name_;
  std::vector<std::string> names_;  ///< Any of these may be in the mirror.
  bool is_a_copy_ = false;
  bool is_held_ = false;
};

}  // namespace troupe
