#include "core/run/checkpoint.hpp"

#include <nlohmann/json.hpp>

#include "core/run/safetensors.hpp"
#include "core/support/checksum.hpp"

namespace troupe {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Clock, env_steps, updates)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Episode, total_return, length, ended_at)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Tally, generation, seconds, env_steps, updates, episodes, worker_restarts,
                                   window, totals, latest)

namespace {

using nlohmann::json;

constexpr const char* manifest_name = "manifest.json";
constexpr size_t manifest_limit = 1'000'000;

std::string replay_name(size_t shard) {
  return fmt::format("replay-{}.safetensors", shard);
}

std::string_view as_text(const Array& bytes) {
  return {reinterpret_cast<const char*>(bytes.row(0)), bytes.rows()};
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

  void tensors(const std::string& name, const Batch& batch) {
    write(name, [&](const auto& out) { write_safetensors(batch, out); });
  }
};

/// Reads files and checks them against the manifest.
struct Reader {
  const fs::path& folder;
  const json& files;

  /// With `keep` off, the file passes through a small buffer and the result is of no use.
  Array bytes(const std::string& name, bool keep = true) const {
    if (!files.contains(name)) fail("the manifest does not list {}", name);
    File file(folder / name, File::Mode::read);
    const auto size = files.at(name).at("bytes").get<size_t>();
    if (file.size() != size) fail("{} has {} bytes where {} were written", name, file.size(), size);
    Array buffer(DType::u8, {keep ? size : size_t{1} << 20});
    Checksum checksum;
    while (const size_t count = file.read(buffer.edit_bytes())) checksum.add(buffer.bytes().first(count));
    if (checksum.hex() != files.at(name).at("xxh128").get<std::string>())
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
};

}  // namespace

void write_checkpoint(const fs::path& folder, const Checkpoint& checkpoint) {
  Writer writer{folder};
  writer.text("config.toml", checkpoint.config);
  if (!checkpoint.spaces.empty()) writer.text("spaces.json", checkpoint.spaces);
  const json progress{{"tally", checkpoint.tally}, {"clock", checkpoint.learner.clock}};
  writer.text("progress.json", progress.dump(-1, ' ', false, json::error_handler_t::replace) + "\n");
  writer.tensors("weights.safetensors", checkpoint.learner.weights);
  writer.tensors("optimiser.safetensors", checkpoint.learner.optimiser);
  for (size_t shard = 0; shard < checkpoint.replay.size(); ++shard) {
    if (!checkpoint.replay[shard].empty()) writer.tensors(replay_name(shard), checkpoint.replay[shard]);
  }
  const json manifest{{"format", Checkpoint::format}, {"troupe", version()}, {"files", writer.files}};
  replace_file(folder / manifest_name, manifest.dump(2) + "\n");
}

Checkpoint read_checkpoint(const fs::path& folder, Load load) {
  try {
    const json manifest = json::parse(read_text(folder / manifest_name, manifest_limit));
    if (const auto format = manifest.at("format").get<int64_t>(); format > Checkpoint::format) {
      fail<UsageError>(
          "{} is a checkpoint of format {}, and this Troupe reads up to format {}; upgrade Troupe",
          folder.string(), format, Checkpoint::format);
    }
    const Reader reader{folder, manifest.at("files")};
    const bool everything = load == Load::everything;
    Checkpoint checkpoint;
    checkpoint.config = as_text(reader.bytes("config.toml"));
    if (reader.files.contains("spaces.json")) checkpoint.spaces = as_text(reader.bytes("spaces.json"));
    const json progress = json::parse(as_text(reader.bytes("progress.json")));
    progress.at("tally").get_to(checkpoint.tally);
    progress.at("clock").get_to(checkpoint.learner.clock);
    checkpoint.learner.weights = reader.tensors("weights.safetensors", true);
    checkpoint.learner.optimiser = reader.tensors("optimiser.safetensors", everything);
    for (size_t shard = 0; reader.files.contains(replay_name(shard)); ++shard) {
      checkpoint.replay.push_back(reader.tensors(replay_name(shard), everything));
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
  std::ranges::sort(columns, {}, &Column::name);
  Checksum checksum;
  for (const auto& [name, array] : columns) checksum.add(name).add(array.bytes());
  return checksum.hex();
}

}  // namespace troupe
