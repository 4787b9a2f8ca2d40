#pragma once

#include "core/backends/cpu/networks/network.hpp"
#include "core/graph/gradient.hpp"
#include "core/kernels/elementwise.hpp"
#include "core/kernels/winograd.hpp"

namespace troupe::fused {

using graph::Id;
using graph::Node;
using graph::Op;

/// For a node that goes element by element, by pairs of columns or along an axis.
kernels::Arithmetic arithmetic_of(const Node& node);

/// Turns a network's record, and the derivatives that a use asks for, into a plan's steps. Each kind of
/// operation has a file.
class Lowering {
 public:
  Lowering(const NetworkSpec& network, const Use& use, PackedWeights& packed, Plan& plan);

  void run();

 private:
  using Home = Storage::Home;
  using Run = std::function<void(const Frame&)>;

  /// What a step takes and makes.
  struct Work {
    std::vector<Place> reads;
    std::vector<Place> writes;
    Step::Kind kind = Step::Kind::rows;  ///< One whose values are all uniform runs once, whatever this says.
    size_t products = 0;
    size_t least_rows = 1;
    size_t parts = 1;
  };

  /// An activation, or the gradient through one, that a product's kernel applies as it stores.
  struct Finishing {
    kernels::Finish finish = kernels::Finish::none;
    Place gate = {};
  };

  // lowering.cpp
  void lower(Id id);
  void emit(const Work& work, Run run);
  size_t add_storage(Storage storage);
  const Storage& storage_of(const Place& place) const { return plan_.storages[place.storage]; }
  /// Tidy, and with rows unless the node is uniform.
  Place fresh(Id id, const Shape& shape);
  Place fresh(Id id) { return places_[id] = fresh(id, record_[id].shape); }
  /// A tensor's part of the model's gradient.
  Place gradient_of(size_t tensor, const Shape& shape);
  /// For a sum over the rows.
  Place fresh_sums(const Shape& shape);
  /// The only node that reads this one's numbers, if there is just one.
  std::optional<Id> follower(Id id) const;
  /// Takes over an activation that follows the node, or a gradient through one.
  Finishing finishing(Id id);
  /// The rows that a block needs before a product with these weights pays for reading them.
  static size_t rows_for_product(size_t lines, size_t weights);
  void give_results();
  void give_gradients(const graph::Derivatives& derivatives);

  /// The weights of node `id` as a `T`, which plans share where they can.
  template <class T, class... Arguments>
  std::shared_ptr<T> pack(Id id, Shape key, const Arguments&... arguments) {
    const Place weights = packed(id);
    if (storage_of(weights).home != Home::weights) {
      const auto own = std::make_shared<T>(arguments...);
      plan_.loads.push_back({.run = [=](const Frame& frame) { own->load(frame.data(weights), {}); }});
      return own;
    }
    key.insert(key.begin(), {weights.offset, T::kind});
    std::shared_ptr<Packed>& shared = packed_[key];
    if (!shared) shared = std::make_shared<T>(arguments...);
    return std::static_pointer_cast<T>(shared);
  }

  // moving.cpp
  bool is_tidy(const Place& place, bool uniform) const;
  /// Each of these gives the node's numbers in some form, and copies them once if they are not in it.
  Place tidy(Id id);
  /// In a storage with fixed strides, which may be read a vector past any number.
  Place strided(Id id);
  /// A uniform node's, with no padding.
  Place packed(Id id);
  /// Tidy, or else as the caller laid it out.
  Place tidy_or_loose(Id id);
  /// Fills a fresh place from pieces, each with the part that it goes to.
  void gather(const std::vector<std::pair<Place, Place>>& pieces, const Place& whole);
  /// To the caller.
  void copy_out(Id id, const Storage& to);
  void lower_constant(Id id);
  void lower_view(Id id);
  void lower_reshape(Id id);
  void lower_concatenation(Id id);

  // arithmetic.cpp
  void lower_elementwise(Id id);
  void lower_along_axis(Id id);
  void lower_total(Id id);
  void lower_softmax(Id id);
  void lower_random(Id id);
  void lower_normalise(Id id);
  void lower_normalise_gradient(Id id);

  // products.cpp
  void lower_linear(Id id);
  void lower_linear_to_input(Id id);
  void lower_linear_to_weight(Id id);
  void lower_matmul(Id id);
  void lower_embedding(Id id);
  void lower_embedding_to_table(Id id);
  void lower_embedding_to_rows(Id id, size_t tensor);

  // images.cpp
  Place image(Id id);
  void lower_convolution(Id id);
  void lower_convolution_to_input(Id id);
  void lower_convolution_to_weight(Id id);
  void lower_pool(Id id);
  void lower_pool_to_input(Id id);

  // winograd.cpp
  /// If that is the faster way from one image to the other. `turned`, it goes back through the window.
  static std::optional<kernels::Winograd> by_winograd(const Window& window, const Shape& inputs,
                                                      const Shape& outputs, bool turned = false);
  /// A convolution, or the gradient at its inputs.
  void lower_winograd(Id id, const kernels::Winograd& shape);
  void lower_winograd_to_weight(Id id, const kernels::Winograd& shape);

  // cells.cpp
  void lower_cell(Id id);
  void lower_cell_to_gates(Id id);
  void lower_next_state(Id id);

  const NetworkSpec& network_;
  const Use& use_;
  PackedWeights& packed_;
  Plan& plan_;
  graph::Record record_;
  std::vector<std::vector<Id>> readers_;  ///< A result has one that is past the last node.
  std::vector<Place> places_;             ///< Without a shape until the node is lowered.
  std::map<Id, Place> tidied_;
  std::map<Id, std::vector<Place>> reserves_;  ///< What a forward step leaves for its backward ones.
  std::map<Id, size_t> tensor_of_gradient_;
  std::array<std::vector<Step>, 2> steps_;
  bool is_backward_ = false;
  size_t weights_storage_;
  std::map<size_t, size_t>
      gradient_storages_;  ///< By tensor, so that steps for different ones may run at once.
};

}  // namespace troupe::fused
