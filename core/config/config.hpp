#pragma once

#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "core/backends/devices.hpp"
#include "core/config/node_plan.hpp"
#include "core/config/nodes.hpp"
#include "core/options/options.hpp"
#include "core/support/error.hpp"
#include "core/support/files.hpp"

namespace troupe {

class Algorithm;
class Document;
class EnvFactory;
class Recording;
struct TorchEncoder;

/// By their `encoder_inputs`.
using TorchEncoders = std::map<std::string, std::shared_ptr<const TorchEncoder>>;

/// Every setting of a run, checked. `config_options.cpp` says what each one means. The chosen
/// algorithm and environment hold their own.
class Config {
 public:
  /// Throws `UsageError` with file, line and remedy. Each override is `key=value`.
  static std::unique_ptr<Config> load(const fs::path& file, std::span<const std::string> overrides = {});
  static std::unique_ptr<Config> parse(std::string_view text, const std::string& name,
                                       std::span<const std::string> overrides = {});
  /// What becomes of a setting that has no effect.
  enum class Unused : uint8_t { refused, dropped_unless_overridden };
  /// Whose document it is. Only the user's own, or an override, has Python asked for the class that it names.
  enum class Whose : uint8_t { saved, users };
  static std::unique_ptr<Config> from(std::unique_ptr<Document> document, Unused unused = Unused::refused,
                                      Whose whose = Whose::saved);

  /// The defaults that go with an algorithm. Either name may be empty, to leave its options out.
  Config(std::string_view algorithm_name, std::string_view env_id,
         std::span<const std::string> policy_names = {}, std::shared_ptr<Recording> recording = nullptr);
  Config(const Config&) = delete;
  Config& operator=(const Config&) = delete;
  ~Config();

  const Options& options() const { return options_; }
  /// Every setting that has an effect, as TOML that gives this config again.
  std::string to_toml() const;

  /// Whether the user chose the value, in the text, an override or the field; not a default, and not derived.
  bool given(const std::string& key) const;
  /// For `RunSpec`: every value that `settle` changes counts as derived.
  void derive(const std::function<void()>& settle);
  /// Whether an override gave it.
  bool overridden(const std::string& key) const;

  // These two take a value as `Option::text` spells it, and count it as derived.

  /// For `Defaults`. It leaves alone what was given or adopted, and unless `anew`, what a resolved config
  /// recorded.
  void choose(const std::string& key, const std::string& text, bool anew);
  /// Takes the value of another run or node. With an earlier `config_version`, all that was chosen is undone.
  void adopt(const std::string& key, const std::string& text);

  /// Whether it is a resolved config, and so leaves nothing to an earlier run.
  bool is_complete() const { return complete_; }
  /// Writes what was given here over an earlier run's config, and takes out of that what was cleared here.
  void lay_over(Document& earlier) const;
  /// The config that such a document gives. Its earlier settings that have no effect any more are left out.
  std::unique_ptr<Config> resumed_as(std::unique_ptr<Document> both) const;
  /// Whether an earlier run's config gave it, and this run's did not.
  bool was_kept(const std::string& key) const { return kept_.contains(key); }

  /// Replaces a value while a run goes on, whoever gave it. The key may be a policy's own, such as
  /// `policies.a.algorithm.gamma`, if that policy is listed. Throws `UsageError`.
  void change(const std::string& key, const std::string& text);
  /// The text of such a key, or nothing if there is no such setting.
  std::optional<std::string> text_of(const std::string& key) const;
  /// The keys that were so replaced, each with its text before the first time.
  const std::map<std::string, std::string>& changed() const { return changed_; }
  /// Whether the option is there, and has the value that it is declared with.
  bool is_untouched(const std::string& key) const;

  /// Holds what a program wrote into the fields to the rules for a file. Throws `UsageError`.
  void check();

  /// With the same values, each given or derived as it is here, but for the overrides.
  std::unique_ptr<Config> copy(std::span<const std::string> overrides = {}) const;

  /// All that was given here, under another algorithm, whose name counts as derived. Throws `UsageError`.
  std::unique_ptr<Config> with_algorithm(const std::string& name) const;
  /// Under one that chooses: how many of the keys that were given that algorithm has no option for.
  size_t keys_unknown_to(const std::string& name) const;
  /// Whether `auto` picked its algorithm.
  bool algorithm_was_chosen() const { return derived_.contains("algorithm.name"); }

  /// A copy with a policy's own settings in place of the run's; null if it has none. Throws `UsageError`.
  std::unique_ptr<Config> of_policy(size_t entry) const;

  /// A copy with `evaluation.env` laid over `[env]`. Throws `UsageError`.
  std::unique_ptr<Config> with_evaluation_env() const;

  bool lists_nodes() const { return !nodes_text_.empty(); }
  /// Lays the run out over its `[[nodes]]`, which are otherwise ignored. Throws `UsageError`.
  void spread();

  /// Over all listed nodes. Where none has the worker role, one that joins is counted on.
  size_t total_workers() const;
  size_t total_learners() const;
  /// Whether `auto` may divide Python's copies among processes, and nobody has said whether they share state.
  bool watches_for_sharing() const;

#ifndef TROUPE_SHARED
  /// Refuses the config because of one key, naming the line that gave it.
  template <class... Args>
  [[noreturn]] void refuse(std::string_view key, fmt::format_string<Args...> format, Args&&... args) const {
    fail<UsageError>("{}: {}", origin(key), fmt::format(format, std::forward<Args>(args)...));
  }
#endif

  /// That of Troupe 0.N is N. The resolved configs of 0.1 state none.
  static constexpr int64_t newest_version = 3;

  int64_t version = newest_version;
  int64_t seed = 1;
  bool already_tried = false;    ///< Whether it is a saved run's, whose environment needs no trial.
  bool trusts_runs = false;      ///< Whether the user vouches for the code of the runs that it names.
  bool nodes_are_local = false;  ///< Whether all the listed nodes were started on this machine.
  /// Where the callables that it names as pickled may be taken from.
  std::vector<fs::path> code_folders;
  std::vector<std::string> plugins;
  std::vector<std::string> callbacks;

  struct EnvSettings {
    std::string id;  ///< With `callable`, the same as that.
    std::string callable;
    std::string python;
    std::vector<std::string> python_path;
    double clip_rewards = infinity;
    size_t copies = 1;
    size_t frame_stack = 1;
    FreeTable history;
    size_t action_repeat = 1;
    std::optional<int64_t> time_limit;
    std::optional<int64_t> per_process;
    std::string copies_share;
    FreeTable schedule;
    bool trial = true;
    std::optional<double> action_scale;
    std::string seeding;
    std::string revision;
    std::unique_ptr<EnvFactory> factory;
    std::string adapter;  ///< The name of the `EnvAdapter` that the factory is, if it is one.

    bool is_python() const;
    /// Whether somebody else plays the episodes: a simulator, or the host.
    bool is_external() const;
  } env;

  std::string algorithm_name;
  std::shared_ptr<Recording> recording;  ///< Of an algorithm that is written in Python.
  std::unique_ptr<Algorithm> algorithm;

  struct {
    std::vector<size_t> hidden{64, 64};
    std::string activation = "tanh";
    std::string network = "mlp";
    std::string convolutions = "nature";
    std::string sets = "attention";
    size_t set_width = 32;
    size_t largest_one_hot = 1 << 24;
    size_t embedding = 32;
    std::string backend = "auto";
    bool normalize_observations = false;
    std::vector<size_t> conv_channels, conv_kernels, conv_strides;
    std::string conv_padding = "none";
    std::optional<std::vector<std::string>> images, policy_inputs;
    std::vector<double> pixel_low, pixel_high;
    std::string custom;
    bool layer_norm = false;
    std::string from;
    std::string torch;
    /// What `torch` has given. Where they were saved, it is not called.
    TorchEncoders encoders;
    bool encoders_were_saved = false;
  } model;

  struct PolicyEntry {
    std::string name;
    std::vector<std::string> agents;
    bool frozen = false;
    std::string from;
    std::string from_policy;
    FreeTable algorithm = {};
    FreeTable model = {};
  };
  std::deque<PolicyEntry> policies;

  struct {
    bool enabled = false;
    std::string policy = "main";
    int64_t every_env_steps = 50'000;
    size_t size = 20;
    double self_play = 0.2;
    std::vector<std::string> teams;
  } league;

  struct {
    Count count;
    size_t envs = 16;
    bool sample_async = false;
    int64_t max_restarts = 10;
    double backoff_seconds = 5;
    double timeout_seconds = 120;
    std::string inference = "local";
    std::string device = "cpu";
  } workers;

  struct {
    size_t count = 1;
    std::vector<std::string> device{"cpu"};
    Count threads;
    double timeout_seconds = 600;
  } learners;

  graph::CudaSettings cuda;

  struct {
    double wait_seconds = 0;
  } weights;

  struct {
    bool enabled = false;
    int64_t every_env_steps = 50'000;
    size_t episodes = 20;
    size_t workers = 1;
    int64_t max_episode_steps = 100'000;
    FreeTable env;
  } evaluation;

  struct {
    double every_seconds = 60;
    size_t keep = 3;
    std::optional<int64_t> every_env_steps;
    std::string mirror;
  } checkpoint;

  struct {
    int64_t every_env_steps = 10'000;
    double every_seconds = 5;
    bool thin = true;
    std::vector<std::string> trackers;
  } report;

  struct {
    std::optional<double> episode_return;
    size_t window = 100;
    std::optional<int64_t> env_steps;
    std::optional<int64_t> updates;
    std::optional<double> seconds;
    std::optional<double> evaluation_return;
    std::optional<int64_t> no_improvement;
  } stop;

  struct {
    std::string secret_file;
    std::string tls;
    bool encrypt = true;
    std::string http;
    double timeout_seconds = 15;
    double gather_seconds = 30;
    double patience_seconds = 600;
    double stall_seconds = 180;
    int64_t max_restarts = 10;
    double log_megabytes = 10;
    size_t log_files = 3;
  } cluster;

  Nodes nodes;

 private:
  void declare_options();
  void declare_env_options();
  void declare_league_options();
  void declare_cluster_options();
  void read(std::unique_ptr<Document> document, Unused unused);
  bool evaluates_a_factory() const;
  void take_context(const Config& other);
  /// For `policies.NAME.algorithm.KEY`: that policy's entry, and `algorithm.KEY`.
  std::optional<std::pair<size_t, std::string>> policy_key(const std::string& key) const;
  void change_for_policy(size_t entry, const std::string& key, const std::string& text);
  void read_derived();
  void assign(const std::string& key, const std::string& text, const std::string& source = "a derived value");
  std::map<std::string, std::string> texts() const;
  const Option* option_for(const std::string& key) const;
  [[noreturn]] void refuse_unknown(const std::string& key) const;
  std::string origin(std::string_view key) const;

  Options options_;
  std::unique_ptr<Document> document_;
  std::string nodes_text_;
  bool complete_ = false;
  std::set<std::string> kept_;
  std::map<std::string, std::string> defaults_, as_read_;
  std::map<std::string, std::string> changed_;
  std::set<std::string> derived_;
  std::set<std::string> chosen_, adopted_;          ///< Among those.
  std::set<std::string> not_given_;                 ///< In a copy, whose document states them all the same.
  std::map<std::string, std::string> own_origins_;  ///< In a policy's, where each of its own keys was given.
};

}  // namespace troupe
