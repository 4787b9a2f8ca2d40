#include <nlohmann/json.hpp>
#include <unistd.h>

#include "core/support/json.hpp"
#include "core/support/process.hpp"
#include "core/support/text.hpp"
#include "net/asio.hpp"
#include "net/python/python_process.hpp"
#include "net/python/python_sources.hpp"
#include "net/secret.hpp"

namespace troupe::net {
namespace {

/// For its environments' `close` to run in, once its socket is closed.
constexpr double exit_seconds = 2;

/// As Python's `-P` does from 3.11 on. The folder may be somebody else's run, with a `json.py` in it.
constexpr const char* without_current_folder = "import sys; sys.path[:] = filter(None, sys.path)\n";

std::string interpreter(const Config& config) {
  const char* preferred = std::getenv("TROUPE_PYTHON");
  return !config.env.python.empty() ? config.env.python : preferred && *preferred ? preferred : "python3";
}

std::map<std::string, std::string> defaults_for_python() {
  // Each worker has a process, so thread pools as wide as the machine would only fight each other.
  std::map<std::string, std::string> variables;
  for (const char* name :
       {"OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "PYTHONUNBUFFERED", "PYGAME_HIDE_SUPPORT_PROMPT"}) {
    if (!std::getenv(name)) variables[name] = "1";
  }
  // So that every process goes through a set of strings in the same order.
  if (!std::getenv("PYTHONHASHSEED")) variables["PYTHONHASHSEED"] = "0";
  // An environment has no use for it, and its libraries may log their surroundings.
  if (std::getenv(Secret::variable)) variables[Secret::variable] = "";
  return variables;
}

void escape_bytes(nlohmann::json& value) {
  if (value.is_string()) value = with_escaped_bytes(value.get<std::string>());
  if (!value.is_structured()) return;
  for (nlohmann::json& item : value) escape_bytes(item);
}

}  // namespace

std::string task_text(nlohmann::json task) {
  escape_bytes(task);
  return json_text(task);
}

struct PythonProcess::Link {
  /// Runs one read or write to its end.
  template <class Start>
  void complete(double seconds, Start start) {
    std::optional<boost::system::error_code> outcome;
    start([&](const boost::system::error_code& error, size_t /*bytes*/) { outcome = error; });
    context.restart();
    // In slices, so that a time when the whole program was stopped does not count against it.
    for (int64_t slice = 0; !outcome; ++slice) {
      const double left = seconds - static_cast<double>(slice);
      if (left <= 0) break;
      context.run_for(std::chrono::microseconds(std::llround(1e6 * std::min(left, 1.0))));
    }
    if (outcome && !*outcome) return;
    const bool late = !outcome;
    const std::optional<Process::Exit> exit = process->wait(late ? 0 : exit_seconds);
    process.reset();
    socket.close();
    context.restart();
    context.run();
    if (exit) fail("{} has ended: {}", program, exit->text());
    if (late) fail("{} has not answered for {} s, and was killed", program, seconds);
    fail("{} has closed its connection, and was killed", program);
  }

  std::string program;
  asio::io_context context{1};
  asio::local::stream_protocol::socket socket{context};
  std::optional<Process> process;
  std::vector<std::byte> answer;
};

PythonProcess::PythonProcess(const Config& config, std::string_view task, std::optional<int> lent)
    : link_(std::make_unique<Link>()) {
  const std::string& program = link_->program = interpreter(config);
  auto [own_end, its_end] = Descriptor::socket_pair();
  std::vector<int> descriptors{STDERR_FILENO, STDERR_FILENO, its_end.get()};
  if (lent) descriptors.push_back(*lent);
  try {
    link_->process.emplace(
        Process::Launch{program,
                        {program, "-c", without_current_folder + std::string(python_launcher())},
                        defaults_for_python(),
                        descriptors});
  } catch (const Error& error) {
    fail("{}; set env.python or TROUPE_PYTHON to a Python interpreter", error.what());
  }
  its_end = {};
  link_->socket.assign(asio::local::stream_protocol(), own_end.release());
  const std::string modules = nlohmann::json(python_modules()).dump();
  for (const std::string_view text : {std::string_view(modules), task})
    send(std::as_bytes(std::span(text)), config.workers.timeout_seconds);
}

PythonProcess::~PythonProcess() {
  boost::system::error_code ignored;
  ignored = link_->socket.close(ignored);
  if (link_->process) link_->process->wait(exit_seconds);
}

void PythonProcess::send(std::span<const std::byte> bytes, double seconds) {
  const auto length = static_cast<uint32_t>(bytes.size());
  const std::array parts{asio::buffer(&length, sizeof length), asio::buffer(bytes.data(), bytes.size())};
  if (!link_->process) fail("{} has ended", link_->program);
  link_->complete(seconds, [&](auto done) { asio::async_write(link_->socket, parts, done); });
}

std::span<const std::byte> PythonProcess::receive(double seconds) {
  const auto read = [&](void* into, size_t size) {
    link_->complete(seconds,
                    [&](auto done) { asio::async_read(link_->socket, asio::buffer(into, size), done); });
  };
  uint32_t length = 0;
  read(&length, sizeof length);
  std::vector<std::byte>& buffer = link_->answer;
  if (buffer.size() < length) buffer.resize(length);
  read(buffer.data(), length);
  const std::span<const std::byte> answer(buffer.data(), length);
  if (length > 0 && answer[0] == std::byte{0}) return answer.subspan(1);
  uint32_t copy = 0;
  if (length <= sizeof copy) fail("{} sent something other than an answer", link_->program);
  std::memcpy(&copy, &answer[1], sizeof copy);
  throw PythonError(std::string(as_text(answer.subspan(1 + sizeof copy))), copy);
}

void PythonProcess::receive_into(std::span<std::byte> whole, double seconds) {
  while (!whole.empty()) {
    const auto piece = receive(seconds);
    if (piece.size() > whole.size()) fail("the bridge sent more than it announced");
    std::ranges::copy(piece, whole.begin());
    whole = whole.subspan(piece.size());
  }
}

}  // namespace troupe::net
