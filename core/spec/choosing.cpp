// `algorithm.name = "auto"`: from an algorithm's candidates to the spec of the first that suits.

#include <algorithm>

#include "core/config/defaults.hpp"
#include "core/spec/run_spec.hpp"

namespace troupe {

std::shared_ptr<const RunSpec> RunSpec::choose(std::unique_ptr<Config> config, std::optional<EnvSpec> known) {
  const auto asking = std::make_shared<RunSpec>();
  asking->config_ = std::move(config);
  Config& given = *asking->config_;
  if (!given.env.factory) given.check();
  given.derive([&] {
    asking->read_env(std::move(known));
    asking->assign_policies();
    asking->choose_inputs();
    asking->choose_images();
  });

  std::vector<AlgorithmChoice> ranked = given.algorithm->candidates(given, asking->task());
  // A misspelt key is unknown to all, and is then the only one that is blamed.
  const auto unknown = [&](const AlgorithmChoice& one) { return given.keys_unknown_to(one.name); };
  const size_t fewest = unknown(*std::ranges::min_element(ranked, {}, unknown));
  std::erase_if(ranked, [&](const AlgorithmChoice& one) { return unknown(one) > fewest; });

  std::string first, refusal;
  for (const auto& [name, reason, settings] : ranked) {
    try {
      std::unique_ptr<Config> own = given.with_algorithm(name);
      for (const auto& [key, text] : settings) own->choose(key, text, false);
      return revise(asking, std::move(own),
                    first.empty() ? reason
                                  : fmt::format("{}, since {} would not do: {}", reason, first,
                                                refusal.substr(0, refusal.find(';'))));
    } catch (const UsageError& error) {
      if (first.empty()) std::tie(first, refusal) = std::pair(name, error.what());
    }
  }
  fail<UsageError>("{} (auto chose {})", refusal, first);
}

}  // namespace troupe
