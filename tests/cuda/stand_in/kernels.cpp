// NVRTC, and the launch of what it compiles. A "cubin" is the path of a shared library for the host.

#include <array>
#include <bit>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <numeric>
#include <sstream>
#include <utility>

#include <dlfcn.h>
#include <fcntl.h>
#include <nvrtc.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "core/support/checksum.hpp"
#include "tests/cuda/stand_in/host_kernel.hpp"
#include "tests/cuda/stand_in/machine.hpp"

namespace troupe::stand_in {

/// threads.hpp and host_kernel.hpp, which the build embeds.
std::map<std::string, std::string> host_headers();

}  // namespace troupe::stand_in

using troupe::fail;
using troupe::stand_in::guarded;
using troupe::stand_in::Machine;
using troupe::stand_in::machine;
namespace fs = std::filesystem;

struct _nvrtcProgram {  // NOLINT(bugprone-reserved-identifier)
  std::string source;
  std::map<std::string, std::string> headers;
  std::string log = {}, library = {};
};

namespace {

constexpr size_t most_argument_bytes = 32764;

std::string variable(const char* name, const std::string& otherwise) {
  const char* value = std::getenv(name);
  return value && *value ? value : otherwise;
}

bool succeeds(std::vector<std::string> words, const fs::path& log) {
  std::vector<char*> arguments;
  arguments.reserve(words.size() + 1);
  for (std::string& word : words) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, log.c_str(), O_WRONLY | O_CREAT, 0600);
  pid_t child = 0;
  int status = posix_spawnp(&child, arguments[0], &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (status == 0) waitpid(child, &status, 0);
  return status == 0;
}

/// One folder keeps each library for later processes and builds, and another the source for the real
/// compiler.
bool compile(_nvrtcProgram& program) {
  const std::string command = variable("TROUPE_STAND_IN_COMPILER", "c++ -Og");
  troupe::Checksum sum;
  sum.add(command).add(program.source);
  for (const auto& [name, text] : program.headers) sum.add(text);
  const fs::path sources = variable("TROUPE_STAND_IN_KERNELS", TROUPE_STAND_IN_KERNELS);
  fs::create_directories(sources);
  if (const fs::path file = sources / (sum.hex() + ".cu"); !fs::exists(file))
    std::ofstream(file) << program.source;
  const fs::path stem = fs::absolute(variable("TROUPE_KERNEL_CACHE", sources)) / sum.hex();
  program.library = stem.string() + ".so";
  if (fs::exists(program.library)) return true;

  const fs::path folder = fmt::format("{}.{}", stem.string(), gettid());
  fs::create_directories(folder);
  for (const auto& [name, text] : program.headers) std::ofstream(folder / name) << text;
  std::ofstream(folder / "kernels.cpp") << program.source;
  std::istringstream given(command);
  std::vector<std::string> words{std::istream_iterator<std::string>(given), {}};
  words.insert(words.end(), {"-std=c++17", "-w", "-pipe", "-shared", "-fPIC", "-nostdlib",
                             "-fvisibility=hidden", "-fno-math-errno", "-fno-use-linker-plugin", "-o",
                             folder / "kernels.so", folder / "kernels.cpp"});
  const bool is_compiled = succeeds(std::move(words), folder / "log");
  program.log = (std::ostringstream() << command << ": " << std::ifstream(folder / "log").rdbuf()).str();
  is_compiled ? fs::rename(folder / "kernels.so", program.library)
              : static_cast<void>(fs::remove(sources / (sum.hex() + ".cu")));
  fs::remove_all(folder);
  return is_compiled;
}

/// The launch that is running.
struct Running {
  int device = 0;
  std::vector<std::pair<std::array<unsigned long long, 2>, char*>> resolved = {};
} running;

constexpr HostCalls host_calls{
    [](unsigned long long index, unsigned long long size, unsigned long long bytes) {
      fail("a kernel's access to number {} of {} bytes, in a buffer of {} or out of line", index, size,
           bytes);
    },
    [](unsigned long long address, unsigned long long bytes) {
      for (const auto& [known, host] : running.resolved) {
        if (known[0] == address && known[1] == bytes) return host;
      }
      std::byte* host = machine().on_device(running.device, std::bit_cast<void*>(address), bytes, 1);
      return running.resolved.emplace_back(std::array{address, bytes}, reinterpret_cast<char*>(host)).second;
    }};

void run(const HostKernel& kernel, std::vector<Span> given, unsigned blocks, int device) {
  Machine& m = machine();
  running = {device};
  for (Span& span : std::span(given).first(kernel.spans))
    span.address = reinterpret_cast<char*>(m.on_device(device, span.address, span.bytes, 1));
  size_t stride = 1 + m.rng.below(blocks);
  while (std::gcd(stride, blocks) != 1) ++stride;
  for (size_t i = 0, block = m.rng.below(blocks); i < blocks; ++i, block = (block + stride) % blocks)
    kernel.run(given.data(), static_cast<unsigned>(block), static_cast<unsigned>(m.rng.next()), host_calls);
}

nvrtcResult give(const std::string& text, char* to) {
  std::memcpy(to, text.c_str(), text.size() + 1);
  return NVRTC_SUCCESS;
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

const char* nvrtcGetErrorString(nvrtcResult /*result*/) {
  return "the stand-in's compiler";
}

nvrtcResult nvrtcVersion(int* major, int* minor) {
  *major = *minor = 0;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcCreateProgram(nvrtcProgram* program, const char* source, const char* /*name*/, int count,
                               const char* const* texts, const char* const* names) {
  *program = new _nvrtcProgram{source, troupe::stand_in::host_headers()};
  for (int i = 0; i < count; ++i) (*program)->headers.emplace(names[i], texts[i]);
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcDestroyProgram(nvrtcProgram* program) {
  delete std::exchange(*program, nullptr);
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram program, int /*count*/, const char* const* /*options*/) {
  return compile(*program) ? NVRTC_SUCCESS : NVRTC_ERROR_COMPILATION;
}

nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram program, size_t* size) {
  *size = program->log.size() + 1;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetProgramLog(nvrtcProgram program, char* log) {
  return give(program->log, log);
}

nvrtcResult nvrtcGetCUBINSize(nvrtcProgram program, size_t* size) {
  *size = program->library.size() + 1;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetCUBIN(nvrtcProgram program, char* cubin) {
  return give(program->library, cubin);
}

cudaError_t cudaLibraryLoadData(cudaLibrary_t* library, const void* code, cudaJitOption* /*options*/,
                                void** /*values*/, unsigned /*count*/, cudaLibraryOption* /*library_options*/,
                                void** /*library_values*/, unsigned /*library_count*/) {
  return guarded(cudaErrorInvalidValue, [&](const Machine& m) {
    m.refuse_in_capture("loading a library");
    *library = static_cast<cudaLibrary_t>(dlopen(static_cast<const char*>(code), RTLD_NOW));
    if (!*library) fail("{}", dlerror());
  });
}

cudaError_t cudaLibraryGetKernel(cudaKernel_t* kernel, cudaLibrary_t library, const char* name) {
  *kernel = static_cast<cudaKernel_t>(dlsym(library, name));
  return *kernel ? cudaSuccess : cudaErrorSymbolNotFound;
}

cudaError_t cudaLaunchKernel(const void* function, dim3 grid, dim3 block, void** arguments,
                             size_t shared_bytes, cudaStream_t stream) {
  return guarded(cudaErrorInvalidValue, [&](Machine& m) {
    const auto& kernel = *static_cast<const HostKernel*>(function);
    const size_t bytes = kernel.spans * sizeof(Span) + (kernel.numbers + 1) / 2 * size_t{8};
    if (bytes > most_argument_bytes) fail("{} bytes of arguments", bytes);
    if (grid.x == 0 || grid.y * grid.z != 1 || block.x != 256 || block.y * block.z != 1 || shared_bytes > 0)
      fail("a launch of this size");
    std::vector<Span> given(bytes / sizeof(Span) + 1);
    std::memcpy(given.data(), arguments[0], bytes);
    m.launch(
        stream, fmt::format("the kernel at {}", function),
        [&kernel, given, grid, device = Machine::current_device] { run(kernel, given, grid.x, device); });
  });
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
