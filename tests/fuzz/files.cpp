// Targets for the files that Troupe reads. A safetensors file is two parts, its header and its data.

#include <cstring>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "actors/coordinator/progress.hpp"
#include "core/checkpoint/checkpoint.hpp"
#include "core/checkpoint/saved_run.hpp"
#include "core/data/safetensors.hpp"
#include "core/data/space_json.hpp"
#include "core/data/trajectory.hpp"
#include "core/export/acting_records.hpp"
#include "core/offline/data_set.hpp"
#include "core/offline/loading.hpp"
#include "core/options/document.hpp"
#include "core/replay/replay_shard.hpp"
#include "core/replay/resharding.hpp"
#include "core/replay/saved_shard.hpp"
#include "core/run/memory_estimate.hpp"
#include "core/support/checksum.hpp"
#include "core/support/json.hpp"
#include "deploy/cli/report/page.hpp"
#include "deploy/inference/served_policy.hpp"
#include "tests/fuzz/stand_ins.hpp"
#include "tests/fuzz/target.hpp"

namespace troupe::fuzz {
namespace {

const fs::path source = TROUPE_SOURCE;
const fs::path stored = source / "tests/deploy/format1";

void quiet(Severity /*severity*/, const std::string& /*text*/) {}

std::string contents(const fs::path& file) {
  return read_text(file, 1'000'000);
}

fs::path put(const fs::path& name, std::string_view bytes) {
  // Some file systems write a file out at once when it is truncated.
  fs::remove(scratch() / name);
  File(scratch() / name, File::Mode::overwrite).write(bytes);
  return scratch() / name;
}

std::string file_of(std::string header, const std::string& data) {
  header.resize((header.size() + 7) / 8 * 8, ' ');
  const uint64_t length = header.size();
  return std::string(reinterpret_cast<const char*>(&length), sizeof length) + header + data;
}

std::string file_of(const Batch& batch, const Metadata& metadata = {}) {
  std::string file;
  const auto write = [&](auto bytes) {
    file.append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  };
  write_safetensors(batch, write, metadata);
  return file;
}

/// `before`, and then the two parts of a safetensors file.
Parts with_file(Parts before, const std::string& file) {
  uint64_t length = 0;
  std::memcpy(&length, file.data(), sizeof length);
  before.push_back(file.substr(sizeof length, length));
  before.push_back(file.substr(sizeof length + length));
  return before;
}

std::vector<Column> by_name(const Batch& batch) {
  std::vector<Column> columns(batch.columns().begin(), batch.columns().end());
  std::ranges::sort(columns, {}, &Column::name);
  return columns;
}

/// Two episodes, as a data set has them.
Batch small_table(const AgentSpec& agent) {
  constexpr size_t rows = 5;
  Batch table;
  for (const char* name : {column::observation, column::next_observation})
    table.add(name, Array::zeros(agent.observation.dtype(), {rows, agent.observation.size()}));
  for (const char* name : {column::mask, column::next_mask})
    std::ranges::fill(table.add<uint8_t>(name, {rows, agent.action.total_choices()}), 1);
  table.add(column::action, Array::zeros(DType::i32, {rows, agent.action.size()}));
  table.add(column::reward, Array::zeros(DType::f64, {rows}));
  table.add(column::terminated, Array::of(std::array<uint8_t, rows>{0, 1}));
  table.add(column::truncated, Array::zeros(DType::i64, {rows}));
  table.add("row", Array::zeros(DType::f64, {rows}));
  return table;
}

// A config's text, and then its overrides.

std::vector<Parts> config_seeds() {
  std::vector<Parts> seeds{
      {"\xEF\xBB\xBF[env]\r\nid = 'pendulum-v1'\r\nargs = {g = 9}\r\n[algorithm]\r\nname = "
       "\"Online\"\r\n[[nodes]]\n"
       "name = 'a'\naddress = '[::1]:7001'\nroles = ['coordinator', 'learner']\n[cluster]\ntls = "
       "'''é/../x'''\n"},
      {"env.id = 'Catch-v0'\nalgorithm.name = 'offline'\n[offline.columns]\na.'b.c' = [{d = "
       "1979-05-27T07:32:00Z}, "
       "-inf, 0x1f, 1e3, \"\\u00e9\", true]\n",
       "offline.path=['a b', \"c\"]", "offline.columns.e={f = 07:32:00.5}", "stop.env_steps = 1e6"},
      {"env.id = 'CartPole-v1'\nenv.copies = 3\n[policies.a]\nagents = ['agent_*']\n",
       "algorithm.name=online", "replay.selector=Prioritized", "replay.beta=[[0, 0.4], [1_000, 1]]"}};
  for (const AgentSpec& agent : agents()) {
    if (agent.observation.kind() == Space::Kind::box) seeds.push_back({make_spec(agent)->config().to_toml()});
  }
  return seeds;
}

void run_config(Parts parts) {
  const std::span overrides = std::span(parts).subspan(1);
  // A plug-in is code to run, not input to parse.
  if (!Document(parts[0], "fuzz.toml", overrides).value("plugins").empty()) return;
  auto config = Config::parse(parts[0], "fuzz.toml", overrides);
  if (config->lists_nodes()) config->spread();
  const auto spec = RunSpec::resolve(std::move(config));
  estimate_memory(*spec, spec->config().nodes.head());
  must_not_refuse([&] {
    const std::string resolved = spec->config().to_toml();
    if (Config::parse(resolved, "again.toml")->to_toml() != resolved)
      fault("this reads back changed:\n" + resolved);
  });
}

// Any TOML, and then overrides.

std::vector<Parts> document_seeds() {
  std::vector<Parts> seeds = config_seeds();
  for (const auto& entry : fs::directory_iterator(source / "examples")) {
    if (entry.path().extension() == ".toml")
      seeds.push_back({contents(entry.path()), "env.args.a.b=[1.5, 'c']"});
  }
  return seeds;
}

void run_document(Parts parts) {
  const Document document(parts[0], "fuzz.toml", std::span(parts).subspan(1));
  for (const std::string& key : document.keys()) document.value(key);
  document.empty_tables();
  FreeTable table;
  document.read(Option("env.args", &table, ""));
  document.print("nodes");
  if (document.has_table("cluster")) const Nodes nodes(document);
}

// A whole file, or its two parts.

std::vector<Parts> safetensors_seeds() {
  const std::string policy = contents(stored / "policy.safetensors");
  return {{policy}, with_file({}, policy), with_file({}, file_of(small_table(agents()[1])))};
}

void run_safetensors(Parts parts) {
  Metadata metadata;
  const Batch batch =
      parse_safetensors(Array::of(parts.size() == 1 ? parts[0] : file_of(parts[0], parts[1])), &metadata);
  must_not_refuse([&] {
    if (by_name(parse_safetensors(Array::of(file_of(batch, metadata)))) != by_name(batch))
      fault("the tensors read back changed");
  });
}

// The manifest, spaces.json, progress.json and the weights. In the manifest, `$` and a file's place in
// `checkpoint_files` stand for its true size and checksum.

constexpr std::array checkpoint_files{"config.toml",         "spaces.json",           "progress.json",
                                      "weights.safetensors", "optimiser.safetensors", "replay-0.safetensors"};

std::vector<Parts> checkpoint_seeds() {
  std::string files;
  for (size_t i = 0; i < checkpoint_files.size(); ++i)
    files += fmt::format(R"({}"{}":${})", i > 0 ? "," : "", checkpoint_files[i], i);
  std::vector<Parts> seeds;
  for (const AgentSpec& agent : agents()) {
    const auto spec = make_spec(agent);
    const Batch own = zero_weights(*spec).policies[0];
    Batch weights;
    weights.add_section("agent/model", spec->policies[0].model.name_tensors(own["parameters"]));
    weights.add_section("agent/filter", own.section("filter"));
    seeds.push_back(with_file({R"({"format":1,"files":{)" + files + "}}", env_spec_to_json(spec->env),
                               contents(stored / "sac/progress.json")},
                              file_of(weights)));
  }
  return seeds;
}

void run_checkpoint(Parts parts) {
  static const std::string config = make_spec(agents()[0])->config().to_toml();
  parts.resize(5);
  const Parts files{config,           parts[1],        parts[2], file_of(parts[3], parts[4]),
                    file_of(Batch()), file_of(Batch())};
  for (size_t i = 0; i < files.size(); ++i) {
    put(checkpoint_files[i], files[i]);
    if (const size_t at = parts[0].find(fmt::format("${}", i)); at != std::string::npos) {
      parts[0].replace(
          at, 2,
          fmt::format(R"({{"bytes":{},"xxh128":"{}"}})", files[i].size(), Checksum().add(files[i]).hex()));
    }
  }
  put("manifest.json", parts[0]);
  const Checkpoint checkpoint = read_checkpoint(scratch(), Load::everything);
  const SavedRun run = open_saved_run(scratch(), {}, quiet, SavedRun::Use::policies);

  Progress progress(run.spec->config(), checkpoint.tally);
  Receipt receipt;
  receipt.env_steps = 1000;
  receipt.episodes.resize(1);
  progress.add(receipt);
  progress.report({}).to_json();

  const auto policy = run.spec->algorithm().make_policy({run.spec->policies[0]});
  policy->load(run.weights.policies[0], run.weights.clock);
  Decisions decisions = policy->make_decisions(1);
  decisions.rows = 1;
  policy->act(decisions);
}

// The agent, and a saved replay shard.

const Specs& replay_specs(bool sharded) {
  static const Specs one({"replay.capacity=4", "algorithm.batch_size=8", "algorithm.n_step=3"});
  static const Specs three({"replay.capacity=30", "algorithm.batch_size=8", "algorithm.n_step=3",
                            "replay.shards=3", "replay.selector=prioritized", "workers.count=3",
                            "workers.sample_async=true"});
  return sharded ? three : one;
}

std::vector<Parts> replay_seeds() {
  std::vector<Parts> seeds{with_file({"0"}, contents(stored / "dqn/replay-0.safetensors"))};
  for (const std::string& choice : Specs::all()) {
    const RunSpec& spec = replay_specs(true)[choice];
    const AgentSpec& agent = spec.policies[0].agent;
    ReplayShard shard(spec, 0);
    shard.hold(to_data_set({small_table(agent), {}}, agent).trajectory);
    seeds.push_back(with_file({choice}, file_of(shard.state())));
  }
  return seeds;
}

void run_replay(Parts parts) {
  parts.resize(3);
  const Batch state = parse_safetensors(Array::of(file_of(parts[1], parts[2])));
  for (const bool sharded : {false, true}) {
    const RunSpec& spec = replay_specs(sharded)[parts[0]];
    const AgentSpec& agent = spec.policies[0].agent;
    check_saved_shard(spec, state);
    ReplayShard shard(spec, spec.plan.shards() / 2);
    for (const Batch& share : share_of_saved(spec, std::array{state, state}, spec.plan.shards() / 2))
      shard.absorb(share);
    must_not_refuse([&] {
      const Batch saved = shard.state();
      check_saved_shard(spec, saved);
      const auto table = make_table(spec.plan, agent);
      table->append(saved.section("agent"));
      Rng rng;
      table->draw(1, {}, rng);
      table->insert(to_data_set({small_table(agent), {}}, agent).trajectory);
      table->draw(1, {}, rng);
    });
  }
}

// The agent, and a data set.

std::vector<Parts> data_set_seeds() {
  std::vector<Parts> seeds{with_file({"0"}, contents(stored / "data.safetensors"))};
  for (size_t i = 0; i < agents().size(); ++i)
    seeds.push_back(
        with_file({Specs::all()[i]}, file_of(small_table(agents()[i]), {{"format", "1"}, {"troupe", ""}})));
  return seeds;
}

void run_data_set(Parts parts) {
  static const Specs specs({"algorithm.name=offline", "offline.clip_actions=true",
                            "offline.path=" + (scratch() / "data").string()});
  parts.resize(3);
  put("data", file_of(parts[1], parts[2]));
  const RunSpec& spec = specs[parts[0]];
  const Batch trajectory = load_offline_data(spec, quiet);
  must_not_refuse([&] {
    ReplayShard shard(spec, 0);
    shard.hold(trajectory);
    shard.admit();
    shard.draw();
  });
}

// An exported policy's description and its tensors, which are given the checksum that suits them.

std::vector<Parts> policy_seeds() {
  std::vector<std::string> files{contents(stored / "policy.safetensors")};
  std::vector<std::shared_ptr<const RunSpec>> specs;
  for (const AgentSpec& agent : agents()) specs.push_back(make_spec(agent));
  specs.push_back(make_spec(agents()[2], {"algorithm.name=xqc"}));
  specs.push_back(make_spec(agents()[1], {"algorithm.name=ppo", "model.gru=2", "model.network=residual",
                                          "model.largest_one_hot=2", "model.embedding=2"}));
  specs.push_back(make_spec({"agent", Space::sequence(Space::box({0}, {1}), 3), Space::discrete(2)},
                            {"algorithm.name=ppo", "model.set_width=4"}));
  for (const auto& spec : specs) {
    export_policy(spec->algorithm(), spec->policies[0], zero_weights(*spec).policies[0])
        .write(scratch() / "policy");
    files.push_back(contents(scratch() / "policy"));
  }
  files.push_back(contents(stored / "../../released/runs/impala_conv_lstm/policy.safetensors"));
  ExportedPolicy recurrent =
      ExportedPolicy::read(stored / "../../released/runs/impala_conv_lstm/policy.safetensors");
  recurrent.write(scratch() / "policy");
  files.push_back(contents(scratch() / "policy"));

  std::vector<Parts> seeds;
  for (const std::string& file : files) {
    Metadata metadata;
    const Batch tensors = parse_safetensors(Array::of(file), &metadata);
    seeds.push_back(with_file({metadata["policy"]}, file_of(tensors)));
  }
  return seeds;
}

void run_policy(Parts parts) {
  parts.resize(3);
  const Batch tensors = parse_safetensors(Array::of(file_of(parts[1], parts[2])));
  // A header holds only UTF-8, and so does JSON.
  parse_json(parts[0]);
  if (parts[0].find('\0') != std::string::npos) fail("the parser stopped at a NUL");
  Checksum checksum;
  checksum.add(parts[0]);
  for (const auto& [name, array] : by_name(tensors)) checksum.add(name).add(array.bytes());
  const auto lists = [&](const char* key) { return parts[0].find(key) != std::string::npos; };
  const Metadata metadata{{"format", lists("\"records\"")    ? "3"
                                     : lists("\"networks\"") ? "2"
                                                             : "1"},
                          {"policy", parts[0]},
                          {"xxh128", checksum.hex()}};
  const inference::ServedPolicy policy(ExportedPolicy::read(put("policy", file_of(tensors, metadata))));

  const AgentSpec& agent = policy.agent();
  inference::ServedPolicy::Scratch room;
  policy.make_room(room, 1);
  std::vector<float> state(policy.state_size());
  std::vector<std::byte> observation(agent.observation.bytes());
  std::ranges::copy(std::as_bytes(agent.observation.starts()), observation.begin());
  Rng rng(1);
  for (const char* record : {"action", "sample", "probabilities", "value", "q"}) {
    std::vector<float> results(policy.result_size(record));
    if (results.empty()) continue;
    policy.act({observation, agent.observation.dtype(), results,
                std::vector<uint8_t>(agent.action.total_choices(), 1), state, record, &rng},
               room);
  }
}

// An environment's spaces, and an observation as `troupe act` takes it.

std::vector<Parts> spaces_seeds() {
  const Parts values{"[0, 0.5, 1e3, -1]", R"({"a": -1, "b": [[true, 0], [0.5]]})", "[[0], 1]",
                     "[[0, 1, 2], [3, 4, 255]]"};
  std::vector<Parts> seeds{{contents(stored / "dqn/spaces.json"), values[0]}};
  for (size_t i = 0; i < agents().size(); ++i)
    seeds.push_back({env_spec_to_json({{agents()[i]}}), values[i]});
  return seeds;
}

void run_spaces(Parts parts) {
  parts.resize(2);
  const EnvSpec spec = env_spec_from_json(parts[0]);
  for (const AgentSpec& agent : spec.agents) {
    must_not_refuse([&] {
      const AgentSpec again = env_spec_from_json(env_spec_to_json({{agent}})).agents.at(0);
      if (again.observation != agent.observation || again.action != agent.action)
        fault(agent.observation.describe() + " or " + agent.action.describe() + " reads back changed");
    });
    value_from_json(parse_json(parts[1]), agent.observation, "obs");
  }
}

// metrics.jsonl and config.toml, for two runs.

std::vector<Parts> history_seeds() {
  const std::string metrics = R"({"seconds":0.5,"env_steps":10,"episode_return":null,"seconds_env":1})"
                              "\r\n\n"
                              R"({"seconds":1,"env_steps":2e1,"episode_return":-3,"a/episode_return":1e9})"
                              "\n{\"sec";
  const std::string config = "env.id = 'a'\nalgorithm.name = 'b'\nmodel.hidden = ";
  return {{metrics, config + "[1]", metrics, config + "[1]"},
          {metrics, config + "[1]", metrics, config + "[]"}};
}

void run_history(Parts parts) {
  std::vector<report::History> runs;
  for (size_t i = 0; i + 1 < std::min<size_t>(parts.size(), 4); i += 2) {
    put("metrics.jsonl", parts[i]);
    put("config.toml", parts[i + 1]);
    runs.push_back(report::History::read(scratch()));
  }
  report::make_page(report::group_by_settings(std::move(runs)));
}

}  // namespace

Targets file_targets() {
  return {{"checkpoint", {checkpoint_seeds, run_checkpoint}},
          {"config", {config_seeds, run_config}},
          {"data_set", {data_set_seeds, run_data_set}},
          {"document", {document_seeds, run_document}},
          {"history", {history_seeds, run_history}},
          {"policy", {policy_seeds, run_policy}},
          {"replay", {replay_seeds, run_replay}},
          {"safetensors", {safetensors_seeds, run_safetensors}},
          {"spaces", {spaces_seeds, run_spaces}}};
}

}  // namespace troupe::fuzz
