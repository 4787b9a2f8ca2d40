#include "core/run/safetensors.hpp"

#include <bit>
#include <cstring>

#include <nlohmann/json.hpp>

#include "core/support/error.hpp"
#include "core/support/text.hpp"

namespace troupe {
namespace {

static_assert(std::endian::native == std::endian::little, "safetensors files are little-endian");

/// The format's own limit.
constexpr uint64_t header_limit = 100'000'000;

DType parse_type(const std::string& name) {
  if (name == "BOOL") return DType::u8;
  for (const DType type : {DType::u8, DType::i32, DType::i64, DType::f32, DType::f64}) {
    if (name_of(type) == name) return type;
  }
  fail("it has a tensor of type {}, which Troupe does not use", in_quotes(name));
}

}  // namespace

void write_safetensors(const Batch& batch, const std::function<void(std::span<const std::byte>)>& write,
                       const Metadata& metadata) {
  // The format allows no gaps, so the widest elements go first to keep every array aligned.
  std::vector<Column> columns(batch.columns().begin(), batch.columns().end());
  std::ranges::stable_sort(columns, std::greater(),
                           [](const Column& column) { return size_of(column.array.type()); });
  nlohmann::json header = nlohmann::json::object();
  if (!metadata.empty()) header["__metadata__"] = metadata;
  size_t offset = 0;
  for (const auto& [name, array] : columns) {
    const size_t end = offset + array.bytes().size();
    header[name] = {
        {"dtype", name_of(array.type())}, {"shape", array.shape()}, {"data_offsets", {offset, end}}};
    offset = end;
  }
  std::string text = header.dump();
  text.resize((text.size() + 7) / 8 * 8, ' ');
  const uint64_t length = text.size();
  write(std::as_bytes(std::span(&length, 1)));
  write(std::as_bytes(std::span(text)));
  for (const Column& column : columns) write(column.array.bytes());
}

Batch parse_safetensors(const Array& file, Metadata* metadata) {
  const auto bytes = file.bytes();
  uint64_t length = 0;
  if (bytes.size() < sizeof length) fail("it is too short to be a safetensors file");
  std::memcpy(&length, bytes.data(), sizeof length);
  if (length > bytes.size() - sizeof length || length > header_limit)
    fail("it is not a safetensors file, or is cut short");
  const auto* text = reinterpret_cast<const char*>(bytes.data() + sizeof length);
  const size_t data = sizeof length + length;

  Batch batch;
  try {
    const nlohmann::json header = nlohmann::json::parse(text, text + length);
    for (const auto& [name, entry] : header.items()) {
      if (name == "__metadata__") {
        if (metadata) entry.get_to(*metadata);
        continue;
      }
      const DType type = parse_type(entry.at("dtype").get<std::string>());
      auto shape = entry.at("shape").get<Shape>();
      const auto [begin, end] = entry.at("data_offsets").get<std::pair<size_t, size_t>>();
      if (begin > end || end > bytes.size() - data || end - begin != byte_count(type, shape)) {
        fail("the bytes of its tensor {} do not fit the shape or the file", in_quotes(name));
      }
      batch.add(name, file.part(data + begin, type, std::move(shape)));
    }
  } catch (const nlohmann::json::exception& error) {
    fail("its header is not well formed: {}", error.what());
  }
  return batch;
}

}  // namespace troupe
