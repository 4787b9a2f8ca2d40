#include "core/reporting/event_file.hpp"

#include <bit>
#include <cmath>

#include <boost/crc.hpp>
#include <fmt/core.h>
#include <protozero/pbf_writer.hpp>

#include "core/support/stopwatch.hpp"

namespace troupe {
namespace {

// Field numbers from TensorBoard's event.proto and summary.proto.
namespace event {
constexpr uint32_t wall_time = 1, step = 2, file_version = 3, summary = 5, session_log = 7;
}
namespace summary {
constexpr uint32_t value = 1, value_tag = 1, value_number = 2;
}
namespace session_log {
constexpr uint32_t status = 1;
constexpr int32_t start = 1;
}  // namespace session_log

/// TensorBoard reads a folder's files in the order of their names.
fs::path unused_name(const fs::path& folder) {
  for (int serial = 0;; ++serial) {
    fs::path path = folder / fmt::format("events.out.tfevents.{}.troupe.{:03}",
                                         static_cast<int64_t>(unix_seconds()), serial);
    if (!fs::exists(path)) return path;
  }
}

template <class Fill>
std::string make_event(int64_t step, Fill fill) {
  std::string bytes;
  protozero::pbf_writer writer(bytes);
  writer.add_double(event::wall_time, unix_seconds());
  writer.add_int64(event::step, step);
  fill(writer);
  return bytes;
}

template <class T>
std::string raw(T value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

/// The bytes, then their CRC-32C as the TFRecord format masks it.
std::string with_checksum(const std::string& bytes) {
  boost::crc_optimal<32, 0x1edc6f41, 0xffffffff, 0xffffffff, true, true> crc;
  crc.process_bytes(bytes.data(), bytes.size());
  return bytes + raw<uint32_t>(std::rotr(static_cast<uint32_t>(crc.checksum()), 15) + 0xa282ead8);
}

}  // namespace

EventFile::EventFile(const fs::path& folder, int64_t first_step) : file_(unused_name(folder)) {
  write_record(make_event(0, [](auto& writer) { writer.add_string(event::file_version, "brain.Event:2"); }));
  write_record(make_event(first_step, [](auto& writer) {
    protozero::pbf_writer(writer, event::session_log).add_enum(session_log::status, session_log::start);
  }));
}

void EventFile::write(const Report& report, int64_t step) {
  write_record(make_event(step, [&](auto& writer) {
    protozero::pbf_writer values(writer, event::summary);
    for (const auto& [name, number] : report.values()) {
      if (!std::isfinite(number)) continue;
      protozero::pbf_writer value(values, summary::value);
      value.add_string(summary::value_tag, name);
      value.add_float(summary::value_number, static_cast<float>(number));
    }
  }));
}

void EventFile::write_record(const std::string& event) {
  file_.add(with_checksum(raw<uint64_t>(event.size())) + with_checksum(event));
}

}  // namespace troupe
