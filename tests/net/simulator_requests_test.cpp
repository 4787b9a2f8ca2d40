#include "net/simulators/simulator_requests.hpp"

#include "tests/support/harness.hpp"

namespace troupe::test {
namespace {

TEST_CASE("episodes that end make room for other simulators' in the same batch") {
  const Spec spec =
      make_spec({"env.id=external", "algorithm.name=ppo", "env.observation={kind='box', size=1}",
                 "env.action={kind='discrete', n=2}", "model.normalize_observations=false"});
  ServedSampler sampler(*spec, {}, 2);
  Weights weights;
  weights.policies.emplace_back().add("parameters",
                                      Array::zeros(DType::f32, {spec->policies[0].model.size()}));
  sampler.begin({}, weights);
  net::SimulatorEpisodes first(sampler, 0), second(sampler, 0);
  // An event is an episode in two words, its kind, a reward and the observation.
  const std::vector<uint32_t> start{1, 0, 0, 0, 0}, renewal{1, 0, 2, 0, 0, 2, 0, 0, 0, 0},
      more{3, 0, 0, 0, 0};
  std::vector<ServedSampler::Event> events;
  for (const auto& request : {std::span(start), std::span(renewal)}) {
    events.clear();
    for (net::SimulatorEpisodes* one : {&first, &second}) one->read(std::as_bytes(request), events);
    sampler.handle(events);
  }
  CHECK(events.size() == 4);
  events.clear();
  CHECK_HAS(error_of([&] { first.read(std::as_bytes(std::span(more)), events); }), "env.max_episodes");
}

}  // namespace
}  // namespace troupe::test
