#pragma once

#include <cstddef>
#include <memory>

namespace troupe {

/// Runs two halves of a computation side by side, on its owner's thread and one of its own. Both are
/// over when `run` returns, so the owner is still the only one that anybody talks to. The halves must
/// write to different memory; then the result is the same whichever thread ran which.
class Tandem {
 public:
  /// With fewer than two threads, the halves run one after the other.
  explicit Tandem(size_t threads);
  ~Tandem();
  Tandem(const Tandem&) = delete;
  Tandem& operator=(const Tandem&) = delete;

  /// Calls `half(0)` and `half(1)`, and passes on what either throws.
  template <class Half>
  void run(const Half& half) {
    if (!partner_) return half(0), half(1);
    share([](const void* erased, size_t side) { (*static_cast<const Half*>(erased))(side); }, &half);
  }

 private:
  using Call = void (*)(const void* half, size_t side);
  class Partner;

  void share(Call call, const void* half);

  std::unique_ptr<Partner> partner_;
};

}  // namespace troupe
