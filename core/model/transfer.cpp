#include "core/model/transfer.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "core/data/observation_keys.hpp"

namespace troupe {
namespace {

constexpr const char* deviation = "log_std";
/// A clone of a greedy teacher has next to no spread, and could not explore.
constexpr float least_log_std = -1.5F;

const TensorSpec* find_tensor(const ModelSpec& model, std::string_view name) {
  const auto found = std::ranges::find(model.tensors(), name, &TensorSpec::name);
  return found == model.tensors().end() ? nullptr : &*found;
}

bool alike(const NetworkSpec& a, const NetworkSpec& b, bool but_for_outputs) {
  const auto custom_name = [](const NetworkSpec& network) {
    return network.custom ? network.custom->name : "";
  };
  if (a.input_widths != b.input_widths || custom_name(a) != custom_name(b)) return false;
  const auto nodes_of = [&](const NetworkSpec& network) {
    const graph::Record& record = network.record();
    std::vector nodes(record.nodes().begin(), record.nodes().end());
    if (!but_for_outputs || !network.is_head()) return nodes;
    const graph::Id last = record.outputs[0].id;
    for (const graph::Id id : {last, record[last].inputs[1], record[last].inputs[2]})
      nodes[id].shape[0] = nodes[id].width = 0;
    return nodes;
  };
  return nodes_of(a) == nodes_of(b);
}

/// Whether it is the weight or the bias of a head's last layer.
bool gives_outputs(const NetworkSpec& network, const TensorSpec& tensor) {
  return network.is_head() && network.tensors.size() > 1 && tensor.offset >= network.tensors.end()[-2].offset;
}

std::string returns_of(const GreedyRule& rule) {
  if (rule.atoms.empty()) return "no distributions of returns";
  return fmt::format("distributions of returns over {} atoms from {:g} to {:g}", rule.atoms.size(),
                     rule.atoms.front(), rule.atoms.back());
}

bool has_unit_rows(const ModelSpec& model) {
  return std::ranges::count(model.tensors(), RowRule::unit, &TensorSpec::rows) > 0;
}

std::string critic_keys(const ModelSpec& model) {
  const std::optional<KeyView>& view = model.critic_view();
  return view ? fmt::format("{}", fmt::join(keys_of(view->space), ",")) : "";
}

bool holds(const NetworkSpec& network, const TensorSpec& tensor) {
  return tensor.offset - network.offset < network.size;
}

}  // namespace

Transfer::Transfer(const ModelSpec& theirs, const ModelSpec& own, const Space& action, bool other_limits)
    : theirs_(theirs), own_(own) {
  if (has_unit_rows(theirs) != has_unit_rows(own))
    fail(
        "only xqc has networks with weights of unit length, so it exchanges no policy with another "
        "algorithm");
  if (theirs.trunk().is_recurrent() && own.trunk().is_recurrent() &&
      theirs.trunk().has_hidden_layers != own.trunk().has_hidden_layers)
    fail("a recurrent policy of sac, tqc, td3 or cql has other layers than those of the other algorithms");
  if (theirs.greedy.squashed != own.greedy.squashed) {
    fail("it needs model.squash = {}, or its actions would change", theirs.greedy.squashed);
  }
  if (theirs.greedy.atoms != own.greedy.atoms) {
    fail("it predicts {}, and this run {}; only dqn, rainbow and apex have model.atoms",
         returns_of(theirs.greedy), returns_of(own.greedy));
  }
  if (theirs.greedy.dueling != own.greedy.dueling)
    fail("it needs algorithm.dueling = {}", theirs.greedy.dueling);
  if (const bool noisy = theirs.find_network("q_noise"); noisy != (own.find_network("q_noise") != nullptr))
    fail("it needs model.noisy = {}, which only dqn, rainbow and apex have", noisy);
  if ((!other_limits && theirs.trunk().inputs != own.trunk().inputs) ||
      theirs.trunk().empty() != own.trunk().empty())
    refuse();
  const size_t scores = action.continuous_size() + action.total_choices();
  // After the scores or means, a head gives either SAC's deviations or a shared network's value.
  const bool own_gives_deviations = action.continuous_size() > 0 && !find_tensor(own, deviation);
  const bool same_kind = !find_tensor(theirs, deviation) == !find_tensor(own, deviation);
  for (const NetworkSpec& network : own.networks()) {
    const bool is_head = network.name == own.greedy.network;
    const NetworkSpec* source = theirs.find_network(is_head ? theirs.greedy.network : network.name);
    // No tensor's shape follows a set's limit, and those are compared as they are taken.
    const bool may_differ = other_limits && network.name.ends_with(TrunkSpec::name);
    const bool sees_other_keys =
        network.offset >= own.acting_size() && critic_keys(theirs) != critic_keys(own);
    if (!source || sees_other_keys ||
        !(may_differ ? source->size == network.size : alike(*source, network, is_head)) ||
        (is_head && source->outputs() < scores)) {
      if (is_head || own.greedy.network.empty() || network.name == TrunkSpec::name ||
          std::ranges::count(own.encoders(), network.name) > 0)
        refuse();
      fresh.push_back(network.name);
      critic_is_fresh = true;
      continue;
    }
    const bool whole =
        !is_head || network.outputs() == scores || (same_kind && source->outputs() == network.outputs());
    take_network(*source, network, whole ? network.outputs() : scores);
    if (whole) continue;
    if (own_gives_deviations) {
      take_deviation(network, scores);
    } else {
      fresh.emplace_back("the value");
      critic_is_fresh = true;
    }
  }
  for (const TensorSpec& tensor : own.tensors()) {
    if (std::ranges::any_of(own.networks(),
                            [&](const NetworkSpec& network) { return holds(network, tensor); }))
      continue;
    const TensorSpec* source = find_tensor(theirs, tensor.name);
    const bool fits = source && source->shape == tensor.shape;
    (fits ? taken : fresh).push_back(tensor.name);
    if (fits)
      copies_.push_back(
          {source->offset, tensor.offset, tensor.size, critic_is_fresh && tensor.name == deviation});
  }
}

/// Of the last layer it takes only the first `rows` outputs.
void Transfer::take_network(const NetworkSpec& source, const NetworkSpec& network, size_t rows) {
  taken.push_back(network.name);
  const auto first_of = [](const ModelSpec& model, const NetworkSpec& part) {
    return std::ranges::find_if(model.tensors(),
                                [&](const TensorSpec& tensor) { return holds(part, tensor); });
  };
  auto from = first_of(theirs_, source);
  for (auto to = first_of(own_, network); to != own_.tensors().end() && holds(network, *to); ++to, ++from) {
    const bool in_last =
        (rows != source.outputs() || rows != network.outputs()) && gives_outputs(network, *to);
    if (from == theirs_.tensors().end() || (!in_last && from->shape != to->shape)) refuse();
    copies_.push_back({from->offset, to->offset, in_last ? to->size / network.outputs() * rows : to->size});
  }
}

/// Into the biases of the head's second half, whose fresh weights are near 0.
void Transfer::take_deviation(const NetworkSpec& head, size_t actions) {
  const TensorSpec* source = find_tensor(theirs_, deviation);
  if (head.outputs() != 2 * actions) refuse();
  (source ? taken : fresh).emplace_back(deviation);
  if (!source) return;
  copies_.push_back({source->offset, head.tensors.back().offset + actions, actions, true});
}

void Transfer::refuse() const {
  fail("its model is [{}], and this run's is [{}]; leave the options under [model] to follow it",
       fmt::join(theirs_.describe(), "; "), fmt::join(own_.describe(), "; "));
}

void Transfer::apply(std::span<const float> theirs, std::span<float> own) const {
  for (const Copy& copy : copies_) {
    std::ranges::transform(
        theirs.subspan(copy.from, copy.count), own.subspan(copy.to).begin(),
        [&](float value) { return copy.is_deviation ? std::max(value, least_log_std) : value; });
  }
}

}  // namespace troupe
