#include "deploy/cli/report/history.hpp"

#include <algorithm>
#include <cmath>
#include <fstream>

#include <nlohmann/json.hpp>

#include "core/config/pickles.hpp"
#include "core/options/document.hpp"
#include "core/run/env_trial.hpp"
#include "core/support/checksum.hpp"
#include "core/support/json.hpp"
#include "core/support/machine.hpp"
#include "core/support/text.hpp"

namespace troupe::report {
namespace {

constexpr size_t most_metrics = 100'000;

std::map<std::string, std::string> read_settings(const fs::path& file) {
  const Document document(read_text(file, Document::size_limit), file.string(), {});
  std::map<std::string, std::string> settings;
  for (const std::string& key : document.keys()) {
    const auto under = [&](const char* prefix) { return key.starts_with(prefix); };
    // A teacher's data set lies in the run's own folder.
    const bool own = key == "seed" || key == "nodes" ||
                     (key == "offline.path" && !document.value("offline.teacher").empty());
    // What a trial finds follows the seed.
    const bool was_found = (under("model.pixel_") || std::ranges::count(keys_of_the_trial, key) > 0) &&
                           document.value("derived." + key) == document.value(key);
    if (!own && !was_found &&
        !std::ranges::any_of(std::array{"checkpoint.", "cluster.", "derived.", "report.", "stop."}, under))
      settings[key] = document.value(key);
  }
  // Every pickled callable has one name in a config.
  for (const Pickle& pickle : pickles) {
    const fs::path code = pickle.in(file.parent_path());
    if (document.value(pickle.key) == in_quotes(pickle.reference()) && fs::exists(code)) {
      settings[fmt::format("{}.pickle", pickle.name)] =
          Checksum().add(read_text(code, static_cast<size_t>(memory_limit() / 4))).hex().substr(0, 8);
    }
  }
  return settings;
}

std::string setting(const Experiment& experiment, const std::string& key) {
  const auto& settings = experiment.runs.front().settings;
  const auto found = settings.find(key);
  if (found == settings.end()) return "";
  return found->second.starts_with('"') ? found->second.substr(1, found->second.size() - 2) : found->second;
}

std::string title_of(const Experiment& experiment) {
  const std::string env = setting(experiment, "env.id") + setting(experiment, "env.factory");
  return fmt::format("{} on {}", setting(experiment, "algorithm.name"), env.empty() ? "a data set" : env);
}

}  // namespace

History History::read(const fs::path& folder) {
  std::ifstream lines(folder / "metrics.jsonl", std::ios::binary);
  std::error_code missing;
  if (!lines || !fs::is_regular_file(folder / "config.toml", missing))
    fail<UsageError>("{} is not a run folder: it needs a config.toml and a metrics.jsonl", folder.string());
  History history{folder, read_settings(folder / "config.toml"), {}};
  size_t reports = 0;
  size_t number = 0;
  const std::string file = (folder / "metrics.jsonl").string();
  const double most_values = memory_limit() / 4 / sizeof(double);
  while (const auto line = read_json_line(lines)) {
    ++number;
    const nlohmann::json& report = *line;
    if (report.is_null()) continue;
    // A run that is still going may be half way through its last line.
    if (!report.is_object() && lines.eof()) break;
    const auto has = [&](const char* name) {
      return report.is_object() && report.contains(name) && report[name].is_number();
    };
    if (!has("seconds") || !has("env_steps")) fail<UsageError>("{}:{}: this is not a report", file, number);
    for (const auto& item : report.items()) {
      std::vector<double>& values = history.metrics[item.key()];
      if (history.metrics.size() > most_metrics)
        fail<UsageError>("{}:{}: there are more metrics than the limit of {}", file, number, most_metrics);
      if (static_cast<double>(history.metrics.size() * (reports + 1)) > most_values) {
        fail<UsageError>("{}:{}: the metrics take more than the limit of a quarter of this machine's memory",
                         file, number);
      }
      values.resize(reports, NAN);
      values.push_back(item.value().is_number() ? item.value().get<double>() : NAN);
    }
    ++reports;
  }
  if (reports == 0) fail<UsageError>("the run in {} has made no report yet", folder.string());
  for (auto& [name, values] : history.metrics) values.resize(reports, NAN);
  return history;
}

std::optional<Sweep> Sweep::read(const fs::path& folder) {
  std::error_code missing;
  if (!fs::is_regular_file(folder / "sweep.json", missing)) return std::nullopt;
  Sweep sweep{folder, {}, {}};
  for (const auto& entry : fs::recursive_directory_iterator(folder)) {
    if (entry.path().filename() == "metrics.jsonl" && entry.file_size() > 0)
      sweep.runs.push_back(entry.path().parent_path());
  }
  std::ranges::sort(sweep.runs);
  const fs::path file = folder / "ranking.json";
  if (!fs::exists(file)) return sweep;
  try {
    for (const nlohmann::json& entry : parse_json(read_text(file, 1 << 28))) {
      const auto number = [&](const char* key) {
        return entry.at(key).is_null() ? NAN : entry[key].get<double>();
      };
      std::string settings;
      for (const auto& item : entry.at("settings").items())
        settings +=
            fmt::format("{}{} = {}", settings.empty() ? "" : ", ", item.key(), json_text(item.value()));
      sweep.ranking.push_back(
          {settings, number("return"), number("low"), number("high"), entry.at("runs").size()});
    }
  } catch (const std::exception& error) {
    fail<UsageError>("{} is not a sweep's ranking: {}", file.string(), error.what());
  }
  return sweep;
}

double History::last(const std::string& metric) const {
  const auto found = metrics.find(metric);
  if (found == metrics.end()) return NAN;
  const auto known =
      std::find_if(found->second.rbegin(), found->second.rend(), [](double x) { return !std::isnan(x); });
  return known == found->second.rend() ? NAN : *known;
}

std::vector<Experiment> group_by_settings(std::vector<History> runs) {
  std::vector<Experiment> experiments;
  std::map<std::map<std::string, std::string>, size_t> places;
  for (History& run : runs) {
    const auto [place, is_new] = places.try_emplace(run.settings, experiments.size());
    (is_new ? experiments.emplace_back() : experiments[place->second]).runs.push_back(std::move(run));
  }
  // Under each title: how many experiments there are, and how many of those have each setting's value.
  std::map<std::string, size_t> sizes;
  std::map<std::array<std::string, 3>, size_t> counts;
  for (Experiment& experiment : experiments) {
    ++sizes[experiment.name = title_of(experiment)];
    for (const auto& [key, value] : experiment.runs.front().settings) ++counts[{experiment.name, key, value}];
  }
  for (Experiment& experiment : experiments) {
    const std::string title = experiment.name;
    for (const auto& [key, value] : experiment.runs.front().settings) {
      const std::string own = setting(experiment, key);
      if (!own.empty() && counts[{title, key, value}] < sizes[title])
        experiment.name += fmt::format(", {} = {}", key, own);
    }
  }
  return experiments;
}

}  // namespace troupe::report
