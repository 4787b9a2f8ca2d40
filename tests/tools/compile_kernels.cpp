// Compiles with NVRTC each kernel that the stand-in has run, and reads the compiler's report.
//
//     compile_kernels FOLDER ARCHITECTURE ONE_IN
//
// It fails at a warning, or a kernel that spills registers to memory. It takes one in so many, unless
// TROUPE_ALL_SHAPES is set. TROUPE_KERNEL_CACHE, or else the folder, remembers what has passed.

#include <filesystem>
#include <fstream>
#include <regex>
#include <set>
#include <sstream>

#include "core/backends/cuda/nvidia/kernels.hpp"
#include "core/support/checksum.hpp"
#include "core/support/error.hpp"

namespace {

using namespace troupe;
namespace fs = std::filesystem;

/// Starting the compiler takes as long as a few kernels.
constexpr size_t kernels_at_once = 40;

/// By name.
std::map<std::string, std::string> kernels_in(const fs::path& folder) {
  constexpr std::string_view mark = "KERNEL(";
  std::map<std::string, std::string> kernels;
  for (const fs::directory_entry& file : fs::directory_iterator(folder)) {
    if (file.path().extension() != ".cu") continue;
    const std::string text = (std::ostringstream() << std::ifstream(file.path()).rdbuf()).str();
    for (size_t at = text.find(mark); at != std::string::npos;) {
      const size_t name = at + mark.size(), end = text.find(mark, name);
      kernels[text.substr(name, text.find(',', name) - name)] = text.substr(at, end - at);
      at = end;
    }
  }
  return kernels;
}

struct Summary {
  size_t compiled = 0, faults = 0, with_stack = 0;
  int most_registers = 0;

  /// Returns the names of the kernels that are sound.
  std::vector<std::string> take(const std::string& report, size_t count) {
    if (report.find("warning") != std::string::npos) fail("{}", report);
    static const std::regex entry(
        R"(properties for (\w+)\n\D*(\d+) bytes stack frame, (\d+) bytes spill stores.*\n.*Used (\d+) registers)");
    std::vector<std::string> sound;
    size_t found = 0;
    for (auto match = std::sregex_iterator(report.begin(), report.end(), entry);
         match != std::sregex_iterator(); ++match, ++found) {
      with_stack += (*match)[2] == "0" ? 0 : 1;
      most_registers = std::max(most_registers, std::stoi((*match)[4]));
      if ((*match)[3] == "0") {
        sound.push_back((*match)[1]);
        continue;
      }
      ++faults;
      fmt::print("{} spills {} bytes, with {} registers\n", match->str(1), match->str(3), match->str(4));
    }
    if (found != count) fail("the report has {} of {} kernels: {}", found, count, report);
    compiled += count;
    return sound;
  }
};

int compile_all(const fs::path& folder, int architecture, size_t one_in) {
  Checksum headers;
  for (const auto& [name, text] : cuda::kernel_headers()) headers.add(text);
  const char* cache = std::getenv("TROUPE_KERNEL_CACHE");
  const fs::path list =
      fs::path(cache ? cache : folder) / fmt::format("sm_{}-{}.txt", architecture, headers.hex());
  std::ifstream earlier(list);
  const std::set<std::string> passed{std::istream_iterator<std::string>(earlier), {}};
  auto kernels = kernels_in(folder);
  if (kernels.empty()) fail("{} has no kernels; run the stand-in's tests first", folder.string());
  if (!std::getenv("TROUPE_ALL_SHAPES"))
    std::erase_if(kernels, [&](const auto& one) { return std::hash<std::string>()(one.first) % one_in > 0; });
  const size_t skipped =
      std::erase_if(kernels, [&](const auto& kernel) { return passed.contains(kernel.first); });

  Summary summary;
  for (auto kernel = kernels.begin(); kernel != kernels.end();) {
    std::string source;
    size_t count = 0;
    for (; count < kernels_at_once && kernel != kernels.end(); ++count) source += kernel++->second;
    for (const std::string& name : summary.take(cuda::compile_kernels(source, architecture).report, count))
      std::ofstream(list, std::ios::app) << name << '\n';
  }
  fmt::print(
      "sm_{}: {} kernels compiled, and {} earlier; {} spill, {} have a stack frame, and the most registers "
      "are {}\n",
      architecture, summary.compiled, skipped, summary.faults, summary.with_stack, summary.most_registers);
  return summary.faults == 0 ? 0 : 1;
}

}  // namespace

int main(int count, char** words) {
  try {
    if (count != 4) fail("usage: compile_kernels FOLDER ARCHITECTURE ONE_IN");
    return compile_all(words[1], std::stoi(words[2]), std::stoul(words[3]));
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
