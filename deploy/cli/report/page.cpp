#include "deploy/cli/report/page.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "core/support/text.hpp"
#include "deploy/cli/report/chart.hpp"

namespace troupe::report {
namespace {

constexpr const char* head = R"(<!DOCTYPE html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<title>Troupe report</title>
<style>
:root { color-scheme: light dark }
body { font: 15px/1.4 system-ui, sans-serif; max-width: 72rem; margin: 1.5rem auto; padding: 0 1rem }
h2 { font-size: 1.15rem; margin: 1.5rem 0 .5rem } p { opacity: .75 } i { display: inline-block; width: .8em; height: .8em; margin: 0 .4em }
table { border-collapse: collapse } th, td { padding: .2rem .7rem; text-align: right } tr > :first-child { text-align: left; padding-left: 0 }
.pair { display: grid; grid-template-columns: repeat(auto-fit, minmax(20rem, 1fr)); gap: 1rem }
.many { display: grid; grid-template-columns: repeat(auto-fill, minmax(20rem, 1fr)); gap: 0 1rem } .many svg text { font-size: 16px } .wide { overflow-x: auto }
svg text { font-size: 12px; fill: currentColor } .grid { stroke: #8884 } polygon { opacity: .18 }
polyline { fill: none; stroke-linecap: round; stroke-linejoin: round }
.bar { display: flex; height: 1.4rem; margin: .2rem 0 .6rem } .bar div { overflow: hidden; color: #fff; font-size: 12px; line-height: 1.4rem; text-indent: .3em }
</style>
<h1>Troupe report</h1>
)";

constexpr std::string_view idle_colour = "#888";

/// Over the runs that have it.
double mean_of(const Experiment& experiment, const std::string& metric) {
  double sum = 0;
  double count = 0;
  for (const History& run : experiment.runs) {
    if (!std::isnan(run.last(metric))) sum += run.last(metric), ++count;
  }
  return count > 0 ? sum / count : NAN;
}

std::string swatch(std::string_view shade) {
  return fmt::format(R"(<i style="background:{}"></i>)", shade);
}

std::string summary(const std::vector<Experiment>& experiments) {
  std::string html =
      "<table><tr><th>Experiment<th>Runs<th>Return<th>Evaluation<th>Steps<th>Seconds<th>Steps a second";
  for (size_t i = 0; i < experiments.size(); ++i) {
    const Experiment& experiment = experiments[i];
    std::string folders;
    for (const History& run : experiment.runs) folders += escaped(run.folder.string()) + "\n";
    html += fmt::format("\n<tr><td title=\"{}\">{}{}<td>{}", folders, swatch(colour(i)),
                        escaped(experiment.name), experiment.runs.size());
    for (const char* metric : {"episode_return", "evaluation_return", "env_steps", "seconds"})
      html += "<td>" + short_number(mean_of(experiment, metric));
    html += "<td>" + short_number(mean_of(experiment, "env_steps") / mean_of(experiment, "seconds"));
  }
  return html +
         "</table>\n<p>Figures and lines are means over runs that differ only in their seeds, and bands go "
         "from the lowest to the "
         "highest. A run that has ended counts with its last value.</p>\n";
}

std::string curves(const std::vector<Experiment>& experiments) {
  std::vector<std::string> names{"episode_return", "evaluation_return"};
  std::set<std::string> by_policy;
  for (const Experiment& experiment : experiments) {
    for (const auto& [name, values] : experiment.runs.front().metrics) {
      if (name.ends_with("/episode_return")) by_policy.insert(name);
    }
  }
  names.insert(names.end(), by_policy.begin(), by_policy.end());
  std::string html;
  for (const std::string& name : names) {
    if (const std::string by_steps = curve_chart(experiments, "env_steps", name); !by_steps.empty())
      html += fmt::format("<h2>{}</h2><div class=\"pair\">{}{}</div>\n", escaped(name), by_steps,
                          curve_chart(experiments, "seconds", name));
  }
  return html;
}

/// Those that were asked for, and then the usual ones of each policy.
std::string diagnostics(const std::vector<Experiment>& experiments, const std::vector<std::string>& wanted) {
  std::set<std::string> known;
  for (const Experiment& experiment : experiments) {
    for (const History& run : experiment.runs) {
      for (const auto& [name, values] : run.metrics) known.insert(name);
    }
  }
  std::vector<std::string> names = wanted;
  for (const std::string& name : wanted) {
    if (!known.contains(name))
      fail<UsageError>("no run has the metric {}{}", in_quotes(name),
                       suggestion(name, std::vector(known.begin(), known.end())));
  }
  constexpr std::array usual{"success_rate", "evaluation_success_rate", "elo", "loss", "kl",
                             "entropy",      "explained_variance"};
  for (const std::string& name : known) {
    const std::string leaf = name.substr(name.rfind('/') + 1);
    if ((leaf.ends_with("_loss") || std::ranges::count(usual, leaf) > 0) &&
        std::ranges::count(wanted, name) == 0)
      names.push_back(name);
  }
  std::string html;
  for (const std::string& name : names) {
    if (const std::string chart = curve_chart(experiments, "env_steps", name); !chart.empty())
      html += fmt::format("<div><h2>{}</h2>{}</div>\n", escaped(name), chart);
  }
  return "<div class=\"many\">" + html + "</div>\n";
}

std::string differences(const std::vector<Experiment>& experiments) {
  std::map<std::string, std::vector<std::string>> values;
  for (size_t i = 0; i < experiments.size(); ++i) {
    for (const auto& [key, text] : experiments[i].runs.front().settings)
      values.try_emplace(key, experiments.size(), "–").first->second[i] = text;
  }
  std::string rows;
  for (const auto& [key, texts] : values) {
    if (std::ranges::count(texts, texts[0]) == std::ssize(texts)) continue;
    rows += "\n<tr><td>" + escaped(key);
    for (const std::string& text : texts) rows += "<td>" + escaped(text);
  }
  std::string html = "<h2>Settings that differ</h2><div class=\"wide\"><table><tr><th>";
  for (size_t i = 0; i < experiments.size(); ++i)
    html += fmt::format("<th title=\"{}\">{}", escaped(experiments[i].name), swatch(colour(i)));
  return rows.empty() ? "" : html + rows + "</table></div>\n";
}

std::string ranking(const Sweep& sweep) {
  std::string html =
      fmt::format("<h2>The ranking of {}</h2><table><tr><th>Settings<th>Return<th>95% interval<th>Runs",
                  escaped(sweep.folder.string()));
  for (const Sweep::Entry& entry : sweep.ranking) {
    html += fmt::format("\n<tr><td>{}<td>{}<td>{}<td>{}", escaped(entry.settings), short_number(entry.mean),
                        entry.runs > 1 ? short_number(entry.low) + " to " + short_number(entry.high) : "–",
                        entry.runs);
  }
  return sweep.ranking.empty() ? "" : html + "</table><p>By the last policies' greedy returns.</p>\n";
}

/// `parts` are what follows `seconds_` in metrics' names.
std::string time_bars(const std::vector<Experiment>& experiments, const char* title,
                      const std::vector<std::string>& parts) {
  const auto shade = [&](size_t part) { return parts[part].ends_with("idle") ? idle_colour : colour(part); };
  std::string html = fmt::format("<div><b>{}</b>", title);
  for (size_t part = 0; part < parts.size(); ++part)
    html += swatch(shade(part)) + parts[part].substr(parts[part].find('_') + 1);
  for (const Experiment& experiment : experiments) {
    const auto seconds = [&](const std::string& part) {
      return std::fmax(mean_of(experiment, "seconds_" + part), 0);
    };
    double total = 0;
    for (const std::string& part : parts) total += seconds(part);
    if (total == 0) continue;
    html += fmt::format("\n<div>{}</div><div class=\"bar\">", escaped(experiment.name));
    for (size_t part = 0; part < parts.size(); ++part) {
      const double share = 100 * seconds(parts[part]) / total;
      html += fmt::format(R"(<div style="width:{:.1f}%;background:{}" title="{}: {} s">{}</div>)", share,
                          shade(part), parts[part], short_number(seconds(parts[part])),
                          share >= 7 ? fmt::format("{:.0f}%", share) : "");
    }
    html += "</div>";
  }
  return html + "</div>\n";
}

}  // namespace

std::string make_page(const std::vector<Experiment>& experiments, const std::vector<Sweep>& sweeps,
                      const std::vector<std::string>& metrics) {
  std::string html = head;
  for (const Sweep& sweep : sweeps) html += ranking(sweep);
  return html + summary(experiments) + differences(experiments) + curves(experiments) +
         diagnostics(experiments, metrics) +
         fmt::format("<h2>Where the time went</h2><div class=\"pair\">{}{}</div></html>\n",
                     time_bars(experiments, "Workers", {"env", "inference", "worker_idle"}),
                     time_bars(experiments, "Learner",
                               {"prepare", "gradients", "apply", "exchange", "learner_idle"}));
}

}  // namespace troupe::report
