#include "algorithms/parts/curiosity.hpp"

#include <cmath>

#include "algorithms/networks/actor_critic.hpp"
#include "algorithms/parts/returns.hpp"
#include "core/model/encoder.hpp"
#include "core/support/rng.hpp"

namespace troupe {
namespace {

constexpr const char* inputs_name = "curiosity_inputs";
constexpr size_t hidden_units = 128;
constexpr size_t features = 32;
constexpr size_t id_bits = 64;
/// A larger image is averaged over square blocks, until no side is longer.
constexpr size_t longest_side = 21;

/// Averages blocks of an encoded observation's pixels. An id that has an embedding becomes random bits, so
/// that it is no more like its neighbours than like any other.
struct Pooling {
  explicit Pooling(const Space& observation) : encoder(observation) {
    for (; width < encoder.vector_width(); ++width) places.push_back(width);
    if (observation.kind() == Space::Kind::image) add(observation.image_shape());
    for (const ImageLeaf& image : encoder.layout().images()) add(image.shape);
    for (size_t number = 0, input = 0; number < encoder.choices().size();
         input += encoder.inputs_of(number++)) {
      if (encoder.choices()[number] > observation.largest_one_hot()) ids.push_back(input);
    }
    width += ids.size() * (id_bits - 1);
  }

  void add(const Shape& image) {
    const size_t block = (std::max(image[1], image[2]) - 1) / longest_side + 1;
    const size_t rows = (image[1] - 1) / block + 1;
    const size_t columns = (image[2] - 1) / block + 1;
    for (size_t channel = 0; channel < image[0]; ++channel, width += rows * columns) {
      for (size_t i = 0; i < image[1] * image[2]; ++i)
        places.push_back(width + i / image[2] / block * columns + i % image[2] / block);
    }
  }

  /// Sums will do, since they are standardised.
  Array of(const Array& observations) const {
    Array pooled = Array::zeros(DType::f32, {observations.rows(), width});
    std::vector<float> encoded(encoder.width());
    for (size_t row = 0; row < observations.rows(); ++row) {
      encoder.encode(observations.row(row), 1, encoded.data());
      const std::span<float> to = pooled.edit<float>().subspan(row * width);
      for (size_t i = 0; i < encoded.size(); ++i) to[places[i]] += encoded[i];
      // The first bit takes the id's place, and the others come last.
      size_t next = width - ids.size() * (id_bits - 1);
      for (const size_t input : ids) {
        const uint64_t bits = Rng(static_cast<uint64_t>(encoded[input])).next();
        for (size_t bit = 0; bit < id_bits; ++bit)
          to[bit == 0 ? input : next++] = static_cast<float>(bits >> bit & 1);
      }
    }
    return pooled;
  }

  Encoder encoder;
  size_t width = 0;
  std::vector<size_t> places;  ///< Where each encoded number goes.
  std::vector<size_t> ids;
};

Value novelty(Graph& g) {
  const Value inputs = g.column(inputs_name, g.model().network("predictor").inputs());
  return average(square(g.network("predictor", {inputs}) - g.network("random_target", {inputs}, At::frozen)));
}

}  // namespace

void Curiosity::declare(Options& o) {
  o.add("algorithm.curiosity", &kind_,
        "A bonus for unfamiliar observations: `rnd` is random network distillation.")
      .for_every_policy()
      .fixed()
      .one_of({"none", "rnd"});
  const auto add = [&](const char* key, Option::Field field, const char* help) -> Option& {
    return o.add(key, field, help).only_with("algorithm.curiosity = \"rnd\"", [this] { return active(); });
  };
  add("algorithm.curiosity_weight", &weight_,
      "The weight of the bonus's standardised advantage, beside the reward's.")
      .within(0, 1e6);
  add("algorithm.curiosity_gamma", &gamma_, "The discount factor of the bonus.").within(0, 0.9999);
  add("algorithm.curiosity_learning_rate", &learning_rate_,
      "The learning rate of RND's predictor. A higher one makes novelty wear off sooner.")
      .within(0, 10);
}

void Curiosity::suit(Defaults& d) const {
  if (!active()) return;
  // A grid's cells are often small numbers within wide bounds, which hardly move an untrained network.
  if (d.task.has_grids()) d.set("model.layer_norm", true);
  if (d.task.env_steps)
    d.set_anew("algorithm.curiosity_weight",
               fmt::format("[[0, 0.5], [{}, 0]]", *d.task.env_steps * 3 / 4 + 1));
}

void Curiosity::add_networks(ModelSpec& model, const Config& config, const AgentSpec& agent,
                             const CriticOptions& critic) const {
  if (!active()) return;
  critic.add_critic(model, config, "curiosity_critic");
  const size_t inputs = Pooling(agent.observation).width;
  model.add_mlp("random_target", {inputs, hidden_units, features}, Activation::relu, 1);
  model.add_mlp("predictor", {inputs, hidden_units, hidden_units, features}, Activation::relu, 1);
}

void Curiosity::add_to(Training& training) const {
  if (!active()) return;
  for (ParameterGroup& group : training.groups) {
    if (sorts_networks_ && group.name == "critic") group.parts.emplace_back("curiosity_critic");
  }
  ParameterGroup& own = training.groups.emplace_back();
  own.name = "predictor";
  own.parts = {"predictor"};
  // It has no gradient, and here no weight decay either.
  if (sorts_networks_) own.parts.emplace_back("random_target");
  own.optimiser.learning_rate = learning_rate_;
  training.standardised.push_back({inputs_name, [](const Batch& trajectory, const Space& observation) {
                                     return Pooling(observation).of(trajectory[column::observation]);
                                   }});
}

/// The bonus has a mean of 0, so that ending an episode neither gains nor loses any, as in section 2.3.
void Curiosity::prepare(Graph& g, double lambda) const {
  const Value bonus = (1 - gamma_) * standardised(g, next_row(novelty(g)));
  const auto [advantage, target] = gae(g, bonus, critic_value(g, "curiosity_critic"), gamma_, lambda);
  g.define("curiosity_advantage", standardised(g, advantage));
  g.define("curiosity_return", target);
}

Value Curiosity::learn(Graph& g, double value_weight) const {
  const Value error = mean(novelty(g));
  const Value value_loss = mean(square(critic_value(g, "curiosity_critic") - g.column("curiosity_return")));
  g.minimise(error + value_weight * value_loss);
  g.report("novelty", error);
  g.report("curiosity_value_loss", value_loss);
  return g.scheduled(weight_) * g.column("curiosity_advantage");
}

}  // namespace troupe
