#include "core/checkpoint/checkpoint.hpp"

#include <nlohmann/json.hpp>

#include "core/data/safetensors.hpp"
#include "core/replay/saved_observations.hpp"
#include "core/support/checksum.hpp"
#include "core/support/json.hpp"
#include "core/support/machine.hpp"

namespace troupe {

namespace {

using nlohmann::json;

constexpr size_t config_limit = 16'000'000;
constexpr size_t json_limit = 1'000'000'000;

std::string replay_name(size_t shard) {
  return fmt::format("replay-{}.safetensors", shard);
}

std::string_view as_text(const Array& bytes) {
  return {reinterpret_cast<const char*>(bytes.row(0)), bytes.rows()};
}

json parse_file(std::string_view text, const char* name) {
  try {
    return parse_json(text);
  } catch (const Error& error) {
    fail("cannot read {}: {}", name, error.what());
  }
}

int64_t count_in(const json& object, const char* key) {
  return count_from_json(object.at(key), key);
}

json progress_to_json(const Tally& tally, const Clock& clock) {
  json window = json::array();
  for (const Episode& episode : tally.window) {
    window.push_back(
        {{"total_return", episode.total_return}, {"length", episode.length}, {"ended_at", episode.ended_at}});
  }
  return {{"clock", {{"env_steps", clock.env_steps}, {"updates", clock.updates}}},
          {"tally",
           {{"generation", tally.generation},
            {"seconds", tally.seconds},
            {"env_steps", tally.env_steps},
            {"updates", tally.updates},
            {"episodes", tally.episodes},
            {"worker_restarts", tally.worker_restarts},
            {"window", std::move(window)},
            {"totals", tally.totals},
            {"latest", tally.latest}}}};
}

Tally tally_from_json(const json& saved) {
  Tally tally;
  tally.generation = count_in(saved, "generation");
  tally.env_steps = count_in(saved, "env_steps");
  tally.updates = count_in(saved, "updates");
  tally.episodes = count_in(saved, "episodes");
  tally.worker_restarts = count_in(saved, "worker_restarts");
  saved.at("seconds").get_to(tally.seconds);
  saved.at("totals").get_to(tally.totals);
  saved.at("latest").get_to(tally.latest);
  for (const json& episode : saved.at("window")) {
    tally.window.push_back({episode.at("total_return").get<double>(), count_in(episode, "length"),
                            count_in(episode, "ended_at")});
  }
  return tally;
}

/// Writes files and lists them for the manifest.
struct Writer {
  const fs::path& folder;
  json files = json::object();

  template <class Produce>
  void write(const std::string& name, Produce produce) {
    File file(folder / name, File::Mode::overwrite);
    Checksum checksum;
    produce([&](std::span<const std::byte> bytes) {
      file.write(bytes);
      checksum.add(bytes);
    });
    file.sync();
    files[name] = {{"bytes", file.size()}, {"xxh128", checksum.hex()}};
  }

  void text(const std::string& name, std::string_view text) {
    write(name, [&](const auto& out) { out(std::as_bytes(std::span(text))); });
  }

  void tensors(const std::string& name, Batch batch) {
    write(name, [&](const auto& out) { write_safetensors(std::move(batch), out); });
  }
};

/// Reads files and checks them against the manifest.
struct Reader {
  const fs::path& folder;
  const json& files;

  size_t size(const std::string& name) const {
    if (!files.contains(name)) fail("the manifest does not list {}", name);
    return static_cast<size_t>(count_in(files.at(name), "bytes"));
  }

  /// Before any is read. A file whose name was damaged in the manifest would otherwise go unmissed.
  void check_sizes(bool everything) const {
    double kept = 0;
    for (const auto& item : files.items()) {
      const std::string& name = item.key();
      const auto plain = [](char c) { return c > ' ' && c <= '~' && c != '/'; };
      if (name.size() > 255 || name.find_first_not_of('.') == std::string::npos ||
          !std::ranges::all_of(name, plain))
        fail("the manifest lists {}, which is no file's name", in_quotes(name.substr(0, 100)));
      const size_t found = File(folder / name, File::Mode::read).size();
      if (found != size(name)) fail("{} has {} bytes where {} were written", name, found, size(name));
      const size_t limit = name == "config.toml"     ? config_limit
                           : name.ends_with(".json") ? json_limit
                                                     : SIZE_MAX;
      if (found > limit)
        fail("{} is larger than the limit of {}", name, byte_size(static_cast<double>(limit)));
      if (everything || name == "weights.safetensors") kept += static_cast<double>(found);
    }
    if (const double limit = memory_limit(); kept > limit) {
      fail<UsageError>("the checkpoint {} needs {} of memory, and this machine has {}", folder.string(),
                       byte_size(kept), byte_size(limit));
    }
  }

  /// With `keep` off, the file passes through a small buffer and the result is of no use.
  Array bytes(const std::string& name, bool keep = true) const {
    size_t left = size(name);
    File file(folder / name, File::Mode::read);
    Array buffer(DType::u8, {keep ? left : std::min(left, size_t{1} << 20)});
    Checksum checksum;
    while (const size_t count = file.read(buffer.edit_bytes().first(std::min(left, buffer.rows())))) {
      checksum.add(buffer.bytes().first(count));
      left -= count;
    }
    if (left > 0 || checksum.hex() != files.at(name).at("xxh128").get<std::string>())
      fail("{} does not match its checksum", name);
    return buffer;
  }

  Batch tensors(const std::string& name, bool keep) const {
    const Array file = bytes(name, keep);
    try {
      return keep ? parse_safetensors(file) : Batch();
    } catch (const Error& error) {
      fail("cannot read {}: {}", name, error.what());
    }
  }

  /// Each array can be let go of by itself, so that a replay table is never in memory twice.
  Batch separate_tensors(const std::string& name) const {
    File file(folder / name, File::Mode::read);
    Checksum checksum;
    const auto read = [&](std::span<std::byte> into) { checksum.add(into.first(file.read(into))); };
    try {
      Batch batch = read_safetensors(size(name), read);
      if (checksum.hex() == files.at(name).at("xxh128").get<std::string>()) return batch;
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
    }
    // It says what is wrong.
    return tensors(name, true);
  }
};

}  // namespace

void write_checkpoint(const fs::path& folder, Checkpoint checkpoint) {
  Writer writer{folder};
  writer.text("config.toml", checkpoint.config);
  if (!checkpoint.spaces.empty()) writer.text("spaces.json", checkpoint.spaces);
  for (const Column& file : checkpoint.encoders.columns()) writer.text(file.name, as_text(file.array));
  const json progress = progress_to_json(checkpoint.tally, checkpoint.learner.clock);
  writer.text("progress.json", json_text(progress) + "\n");
  writer.tensors("weights.safetensors", checkpoint.learner.weights);
  writer.tensors("optimiser.safetensors", checkpoint.learner.optimiser);
  const int format = std::ranges::any_of(checkpoint.replay, SavedObservations::are_in_parts) ? 2 : 1;
  for (size_t shard = 0; shard < checkpoint.replay.size(); ++shard) {
    if (!checkpoint.replay[shard].empty())
      writer.tensors(replay_name(shard), std::move(checkpoint.replay[shard]));
  }
  const json manifest{{"format", format}, {"troupe", version()}, {"files", writer.files}};
  replace_file(folder / manifest_name, manifest.dump(2) + "\n");
}

Checkpoint read_checkpoint(const fs::path& folder, Load load) {
  try {
    const json manifest = parse_file(read_text(folder / manifest_name, manifest_limit), manifest_name);
    if (const int64_t format = count_in(manifest, "format"); format > Checkpoint::format) {
      fail<UsageError>(
          "{} is a checkpoint of format {}, and this Troupe reads up to format {}; upgrade Troupe",
          folder.string(), format, Checkpoint::format);
    }
    const Reader reader{folder, manifest.at("files")};
    const bool everything = load == Load::everything;
    reader.check_sizes(everything);
    Checkpoint checkpoint;
    checkpoint.config = as_text(reader.bytes("config.toml"));
    if (reader.files.contains("spaces.json")) checkpoint.spaces = as_text(reader.bytes("spaces.json"));
    for (const auto& file : reader.files.items()) {
      if (file.key().starts_with("encoder-")) checkpoint.encoders.add(file.key(), reader.bytes(file.key()));
    }
    const json progress = parse_file(as_text(reader.bytes("progress.json")), "progress.json");
    checkpoint.tally = tally_from_json(progress.at("tally"));
    const json& clock = progress.at("clock");
    checkpoint.learner.clock = {count_in(clock, "env_steps"), count_in(clock, "updates")};
    if (load == Load::settings) return checkpoint;
    checkpoint.learner.weights = reader.tensors("weights.safetensors", true);
    checkpoint.learner.optimiser = reader.tensors("optimiser.safetensors", everything);
    for (size_t shard = 0; reader.files.contains(replay_name(shard)); ++shard) {
      const std::string name = replay_name(shard);
      checkpoint.replay.push_back(everything ? reader.separate_tensors(name) : reader.tensors(name, false));
    }
    return checkpoint;
  } catch (const json::exception& error) {
    fail("its manifest or progress file is not well formed: {}", error.what());
  }
}

bool is_checkpoint(const fs::path& folder) {
  std::error_code ignored;
  return fs::exists(folder / manifest_name, ignored) || fs::exists(folder / "weights.safetensors", ignored);
}

std::string weights_hash(const Batch& weights) {
  // In the order of their names, which is the same before and after saving.
  std::vector<Column> columns(weights.columns().begin(), weights.columns().end());
  std::erase_if(columns, [](const Column& one) { return one.name.ends_with("reward_unit"); });
  std::ranges::sort(columns, {}, &Column::name);
  Checksum checksum;
  for (const auto& [name, array] : columns) checksum.add(name).add(array.bytes());
  return checksum.hex();
}

}  // namespace troupe
