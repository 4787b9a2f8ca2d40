#include "core/checkpoint/trust.hpp"

#include <algorithm>

#include <boost/uuid/name_generator_sha1.hpp>
#include <boost/uuid/uuid_io.hpp>
#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>

#include "core/algorithm/algorithm.hpp"
#include "core/checkpoint/checkpoint_store.hpp"
#include "core/config/pickles.hpp"
#include "core/config/plugins.hpp"
#include "core/envs/adapter.hpp"
#include "core/model/custom_model.hpp"
#include "core/model/registered_layer.hpp"
#include "core/options/document.hpp"
#include "core/support/machine.hpp"

namespace troupe {
namespace {

/// A mirror is among them, since rclone's connection strings can name a command.
constexpr std::array python_keys{"env.python",      "env.python_path", "env.factory",
                                 "env.id",          "env.wrappers",    "model.torch",
                                 "offline.teacher", "report.trackers", "checkpoint.mirror"};

/// Unlike a `Checksum`, it cannot be matched on purpose.
std::string digest_of(std::string_view bytes) {
  const boost::uuids::name_generator_sha1 hash(boost::uuids::ns::oid());
  return to_string(hash(bytes.data(), bytes.size()));
}

std::string string_in(const Document& config, const char* key) {
  std::string text;
  config.read(Option(key, &text, ""));
  return text;
}

bool names_code(const Document& config, const std::string& key) {
  const std::string value = config.value(key);
  // Gymnasium imports the module of `module:ID`.
  if (key == "env.id") return std::ranges::count(value, ':') > 1;
  return config.has_table(key) || (!value.empty() && value != "\"\"" && value != "[]");
}

/// The settings of `evaluation.env` that name code, with their values. It is read as a config reads it, which
/// gathers keys however they are spelt.
std::map<std::string, std::string> code_of_evaluation(const Document& config) {
  FreeTable table;
  config.read(Option("evaluation.env", &table, ""));
  const Document differences("env = " + table.toml, "evaluation.env", {});
  std::map<std::string, std::string> named;
  for (const std::string key : python_keys) {
    if (names_code(differences, key)) named["evaluation." + key] = differences.value(key);
  }
  return named;
}

template <class Base>
bool needs_plugin_for(const Document& config, const char* key) {
  const std::string name = string_in(config, key), listed = config.value("derived.from_plugins");
  const auto* entry = Registry<Base>::find(name);
  if (name.empty() || !entry) return !name.empty();
  if (!listed.empty()) return entry->yields && listed.find(in_quotes(key)) != std::string::npos;
  // A run of 0.2 does not say whether a plug-in took one of the names that it could.
  constexpr std::array replaceable{"iql", "marwil", "pqn",        "rainbow",
                                   "td3", "tqc",    "BitFlip-v0", "Couriers-v0"};
  return entry->yields && std::ranges::count(replaceable, name) > 0;
}

bool needs_plugins(const Document& config, Trust::Need need) {
  const std::string env = string_in(config, "env.id");
  const bool is_native =
      env.find(':') == std::string::npos && env != EnvAdapter::host && env != EnvAdapter::external;
  return need >= Trust::Need::training || needs_plugin_for<Algorithm>(config, "algorithm.name") ||
         (needs_plugin_for<CustomModel>(config, "model.custom") &&
          needs_plugin_for<RegisteredLayer>(config, "model.custom")) ||
         (is_native && needs_plugin_for<EnvFactory>(config, "env.id"));
}

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value ? value : "";
}

/// Empty for a user without a home.
fs::path state_folder() {
  const fs::path state = variable("XDG_STATE_HOME"), home = variable("HOME");
  return state.is_absolute()  ? state / "troupe/trusted"
         : home.is_absolute() ? home / ".local/state/troupe/trusted"
                              : "";
}

void add_foreign_of_evaluation(const Document& config, std::vector<std::string>& keys) {
  for (const auto& [key, value] : code_of_evaluation(config)) {
    if (!config.overridden(key) || config.value(key) != value) keys.push_back(key);
  }
}

}  // namespace

std::vector<std::string> foreign_code(const Document& config) {
  std::vector<std::string> keys;
  if (names_code(config, "plugins") && !config.overridden("plugins")) keys.emplace_back("plugins");
  for (const char* key : python_keys) {
    if (names_code(config, key) && !config.overridden(key)) keys.emplace_back(key);
  }
  add_foreign_of_evaluation(config, keys);
  return keys;
}

Trust::Trust(const fs::path& place, const Document& saved, const Batch& encoders)
    : folder_(run_around(place)) {
  if (names_code(saved, "plugins")) plugins_ = digest_of("plugins " + saved.value("plugins"));
  std::string python;
  for (const char* key : python_keys) {
    if (names_code(saved, key)) python += fmt::format("{} {}\n", key, saved.value(key));
  }
  for (const auto& [key, value] : code_of_evaluation(saved)) python += fmt::format("{} {}\n", key, value);
  for (const Pickle& pickle : pickles) {
    const fs::path file = pickle.in(folder_);
    if (string_in(saved, pickle.key) == pickle.reference() && fs::is_regular_file(file))
      python += digest_of(read_text(file, static_cast<size_t>(memory_limit() / 4)));
  }
  if (!python.empty()) python_ = digest_of(python);
  std::vector<std::string> archives;
  for (const auto& [name, array] : encoders.columns()) {
    if (!name.ends_with(".json"))
      archives.push_back(
          digest_of({reinterpret_cast<const char*>(array.bytes().data()), array.bytes().size()}));
  }
  std::ranges::sort(archives);
  if (!archives.empty()) encoders_ = digest_of(fmt::format("encoders {}", fmt::join(archives, " ")));
}

/// A folder is known by its path and by its inode, so that it may be renamed, or lie where inodes do not
/// last.
std::vector<fs::path> Trust::records(const std::string& digest) const {
  struct statx status{};
  if (state_folder().empty() || ::statx(AT_FDCWD, folder_.c_str(), 0, STATX_INO | STATX_BTIME, &status) != 0)
    return {};
  // An inode is given out again, and so may a path be.
  const std::string born = fmt::format("{}.{}", status.stx_btime.tv_sec, status.stx_btime.tv_nsec);
  return {state_folder() / digest_of(fmt::format("{} at {} {}", digest, folder_.string(), born)),
          state_folder() / digest_of(fmt::format("{} in {} {}", digest, status.stx_ino, born))};
}

bool Trust::allows(const std::string& digest) const {
  std::error_code unreadable;
  return granted_ || (!digest.empty() && std::ranges::any_of(records(digest), [&](const fs::path& record) {
           return fs::exists(record, unreadable);
         }));
}

void Trust::grant(const Log& log) {
  granted_ = true;
  try {
    for (const std::string& digest : {plugins_, python_, encoders_}) {
      if (digest.empty()) continue;
      if (state_folder().empty()) fail("neither XDG_STATE_HOME nor HOME is set");
      create_folder(state_folder());
      for (const fs::path& record : records(digest))
        File(record, File::Mode::overwrite).write(folder_.string() + "\n");
    }
  } catch (const Error& error) {
    if (log)
      log(Severity::info, fmt::format("later commands on this run will need --trust: {}", error.what()));
  }
}

std::vector<std::string> Trust::screen_python(Document& config, Need need, const Log& log) const {
  const auto is_foreign = [&](const std::string& key) {
    return names_code(config, key) && !config.overridden(key);
  };
  const auto leave_out = [&](const std::string& key) {
    if (!is_foreign(key)) return;
    if (log)
      log(Severity::info,
          fmt::format("without --trust, the run's {} = {:.200} is left out", key, config.value(key)));
    config.erase(key);
  };
  const bool runs_python = need != Need::playing || names_code(config, "env.factory") ||
                           config.value("env.id").find(':') != std::string::npos ||
                           config.overridden("model.torch") || config.has_table("evaluation.env");
  const std::string own_python = variable("TROUPE_PYTHON");
  if (!own_python.empty() && string_in(config, "env.python") == own_python && is_foreign("env.python"))
    config.erase("env.python");
  if (need == Need::resuming || !runs_python) leave_out("env.python");

  std::vector<std::string> foreign;
  for (const std::string key : python_keys) {
    const bool is_needed =
        key == "offline.teacher"
            ? need != Need::playing && !names_code(config, "offline.path")
            : key != "env.python_path" && key != "report.trackers" && key != "checkpoint.mirror";
    if (is_needed && is_foreign(key)) foreign.push_back(key);
  }
  add_foreign_of_evaluation(config, foreign);
  if (!foreign.empty()) return foreign;
  leave_out("env.python_path");
  if (need != Need::playing) leave_out("report.trackers"), leave_out("checkpoint.mirror");
  return {};
}

void Trust::screen(Document& config, Need need, const Log& log) const {
  std::vector<std::string> foreign;
  if (names_code(config, "plugins") && !config.overridden("plugins") && !plugins_are_loaded(config)) {
    if (!needs_plugins(config, need)) {
      config.erase("plugins");
    } else if (!allows(plugins_)) {
      foreign.emplace_back("plugins");
    }
  }
  if (need != Need::policies && !allows_python())
    std::ranges::copy(screen_python(config, need, log), std::back_inserter(foreign));
  // It would otherwise be the saved config's folder.
  const auto is_own = [&](const char* key) { return names_code(config, key) && config.overridden(key); };
  if ((is_own("env.factory") || is_own("model.torch") ||
       code_of_evaluation(config).contains("evaluation.env.factory")) &&
      !names_code(config, "env.python_path"))
    config.set("env.python_path=.");
  if (foreign.empty()) return;
  for (std::string& key : foreign) key = fmt::format("{} = {:.200}", key, config.value(key));
  fail<UsageError>(
      "the run in {} names code, and you did not start it there: {}; if you trust whoever made it, add "
      "--trust, "
      "or trust=True in Python. Or give those settings yourself",
      folder_.string(), fmt::join(foreign, ", "));
}

}  // namespace troupe
