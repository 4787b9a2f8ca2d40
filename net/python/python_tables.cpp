// Data sets in other formats than Troupe's own, read by Python's libraries.

#include <nlohmann/json.hpp>

#include "core/envs/spec_json.hpp"
#include "core/offline/table_reader.hpp"
#include "core/support/json.hpp"
#include "core/support/machine.hpp"
#include "net/python/python_process.hpp"

namespace troupe::net {
namespace {

using nlohmann::json;

/// Nothing is heard from it until the whole file is read.
constexpr double read_seconds = 3600;

std::string reading_task(json task, const fs::path& path, const Config& config, const OfflinePlan& plan) {
  task.update({{"path", path.string()},
               {"most_bytes", memory_limit() / 4},
               {"layout", plan.layout},
               {"decimal", plan.decimal},
               {"needs_outcomes", plan.needs_outcomes},
               {"version", config.version}});
  return fmt::format("{{\"columns\":{},{}", plan.columns.json, task_text(task).substr(1));
}

class PythonTables final : public TableReader {
 public:
  bool takes(const fs::path& path) const override {
    constexpr std::array extensions{".npz",   ".h5",     ".hdf5", ".parquet", ".pq", ".json",
                                    ".jsonl", ".ndjson", ".csv",  ".tsv",     ".txt"};
    return fs::is_directory(path) || std::ranges::any_of(extensions, [&](const char* extension) {
             return equal_ignoring_case(path.extension().string(), extension);
           });
  }

  std::string spaces(const fs::path& path, const Config& config, const OfflinePlan& plan) const override {
    PythonProcess process(config, reading_task({{"task", "find_spaces"}}, path, config, plan));
    return std::string(as_text(process.receive(read_seconds)));
  }

  StepTable read(const fs::path& path, const RunSpec& spec) const override {
    const AgentSpec& agent = spec.policies.at(0).agent;
    double bytes_left = memory_limit() / 4;
    const json task{{"task", "read"},
                    {"observation", space_to_json(agent.observation)},
                    {"action", space_to_json(spec.env.agents[spec.policies[0].agents[0]].action)},
                    {"masked", agent.masked}};
    PythonProcess process(spec.config(),
                          reading_task(task, path, spec.config(), spec.plan.data_set().value()));
    const json header = json::parse(as_text(process.receive(read_seconds)));
    StepTable table;
    header.at("writer").get_to(table.writer);
    header.at("notes").get_to(table.notes);
    for (const json& column : header.at("columns")) {
      const DType type = column.at("dtype") == "U8"    ? DType::u8
                         : column.at("dtype") == "F32" ? DType::f32
                                                       : DType::f64;
      const auto shape = column.at("shape").get<Shape>();
      bytes_left -= static_cast<double>(byte_count(type, shape));
      if (bytes_left < 0) fail("it is larger than the limit of a quarter of this machine's memory");
      table.names[column.at("role")] = column.at("name");
      process.receive_into(table.columns.add(column.at("role"), Array(type, shape)).edit_bytes(),
                           read_seconds);
    }
    return table;
  }
};

const bool reader_registered =
    Registry<TableReader>::add<PythonTables>("python", "Minari, HDF5, NumPy, Parquet, JSON Lines and CSV.");

}  // namespace
}  // namespace troupe::net
