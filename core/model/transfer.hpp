#pragma once

#include <span>
#include <string>
#include <vector>

#include "core/data/space.hpp"
#include "core/model/model_spec.hpp"

namespace troupe {

/// What one model can take from another, which may be of another algorithm: the policy, and whatever else
/// both have.
class Transfer {
 public:
  /// Throws `Error`, describing theirs, unless the two policies are alike. The models must outlive this.
  /// With `other_limits`, the observations differ in the room that their sets have.
  Transfer(const ModelSpec& theirs, const ModelSpec& own, const Space& action, bool other_limits = false);

  /// Writes over `own`, which holds fresh parameters.
  void apply(std::span<const float> theirs, std::span<float> own) const;

  /// The names of networks and tensors.
  std::vector<std::string> taken, fresh;
  bool critic_is_fresh = false;

 private:
  struct Copy {
    size_t from, to, count;
    bool is_deviation = false;  ///< A log standard deviation that is to be explored with.
  };

  void take_network(const NetworkSpec& source, const NetworkSpec& network, size_t rows);
  void take_deviation(const NetworkSpec& head, size_t actions);
  [[noreturn]] void refuse() const;

  const ModelSpec& theirs_;
  const ModelSpec& own_;
  std::vector<Copy> copies_;
};

}  // namespace troupe
