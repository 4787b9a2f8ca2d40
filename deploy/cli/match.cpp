#include "core/rollout/match.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "core/checkpoint/saved_run.hpp"
#include "core/support/json.hpp"
#include "deploy/cli/commands.hpp"
#include "deploy/cli/console.hpp"

namespace troupe::cli {
namespace {

constexpr std::string_view random_player = "random";

/// The first that is a run gives the environment. The others run no code of their own.
std::vector<Contestant> open_contestants(const Arguments& arguments, const SavedRun& host, const Match& match,
                                         std::deque<SavedRun>& opened) {
  std::vector<Contestant> contestants;
  bool is_host = true;
  for (const std::string& name : arguments.runs) {
    const bool at_random = name == random_player;
    const SavedRun& run = at_random || std::exchange(is_host, false)
                              ? host
                              : opened.emplace_back(open_saved_run(name, {}, print_log,
                                                                   SavedRun::Use::policies, arguments.trust));
    try {
      match.check(*run.spec);
      if (const size_t own = run.env_count("env.action_repeat");
          &run != &host && own != host.spec->env.action_repeat)
        fail("it was trained with env.action_repeat = {}, and the match has {}", own,
             host.spec->env.action_repeat);
    } catch (const Error& error) {
      fail<UsageError>("{} cannot play in this match: {}", name, error.what());
    }
    contestants.push_back({*run.spec, run.weights, at_random ? Behaviour::random : arguments.behaviour});
  }
  return contestants;
}

}  // namespace

int match(const Arguments& arguments) {
  const std::vector<std::string>& names = arguments.runs;
  const auto first =
      std::ranges::find_if(names, [](const std::string& name) { return name != random_player; });
  if (names.size() < 2 || first == names.end())
    fail<UsageError>(
        "a match needs two players or more, of which one must be a run; the others may be `random`");
  const SavedRun host =
      open_saved_run(*first, arguments.overrides, print_log, SavedRun::Use::playing, arguments.trust);
  Match match(*host.spec, host.weights,
              {arguments.episodes, arguments.seed.value_or(host.spec->config().seed), arguments.opening});
  std::deque<SavedRun> opened;
  const std::vector<Contestant> contestants = open_contestants(arguments, host, match, opened);

  const size_t count = names.size();
  std::vector points(count, std::vector<double>(count));
  std::vector<MatchResult> totals(count);
  auto pairs = nlohmann::json::array();
  for (size_t i = 0; i < count; ++i) {
    for (size_t j = i + 1; j < count; ++j) {
      const auto [wins, draws, losses, distinct] = match.play(contestants[i], contestants[j]);
      for (const auto& [own, other, won, lost] :
           {std::array{i, j, wins, losses}, std::array{j, i, losses, wins}}) {
        points[own][other] = static_cast<double>(won) + static_cast<double>(draws) / 2;
        totals[own] = {totals[own].wins + won, totals[own].draws + draws, totals[own].losses + lost};
      }
      pairs.push_back({{"run", names[i]},
                       {"against", names[j]},
                       {"wins", wins},
                       {"draws", draws},
                       {"losses", losses},
                       {"distinct_games", distinct}});
      if (10 * distinct > arguments.episodes) continue;
      print_log(Severity::warning,
                fmt::format("{} and {} played only {} different games; for more, add --opening 2", names[i],
                            names[j], distinct));
    }
  }
  const std::vector<double> ratings = elo_ratings(points);
  auto players = nlohmann::json::array();
  for (size_t i = 0; i < count; ++i) {
    players.push_back({{"run", names[i]},
                       {"elo", std::round(ratings[i])},
                       {"wins", totals[i].wins},
                       {"draws", totals[i].draws},
                       {"losses", totals[i].losses}});
  }
  print_result(json_text(nlohmann::json{{"players", players}, {"pairs", pairs}}) + "\n");
  return 0;
}

}  // namespace troupe::cli
