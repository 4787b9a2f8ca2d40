// The class of an algorithm: in the process that called `troupe.train`, or else imported by the bridge.

#include <nlohmann/json.hpp>

#include "core/config/recording.hpp"
#include "core/support/registry.hpp"
#include "net/asio.hpp"
#include "net/python/python_process.hpp"

namespace troupe::net {
namespace {

class PythonAuthor final : public Author {
 public:
  std::string ask(const ClassSource& source, const std::string& prompt) override {
    try {
      if (socket_.is_open() || (!bridge_ && caller_takes(source.name))) return ask_caller(prompt);
    } catch (const boost::system::system_error& error) {
      fail("the process that has its class does not answer: {}", error.code().message());
    }
    return ask_bridge(source, prompt);
  }

  /// The caller serves one connection at a time, and the runs of a sweep take turns.
  void rest() override { socket_.close(); }

 private:
  /// Whether it has the class of that name. If so, it stays connected for one method.
  bool caller_takes(const std::string& name) {
    const char* address = std::getenv("TROUPE_AUTHOR");
    if (!address || !*address) return false;
    socket_.connect(address);
    if (ask_caller(name).empty()) socket_.close();
    return socket_.is_open();
  }

  /// The frames are those of the bridge. It waits as long as it takes, since the user may be in a debugger.
  std::string ask_caller(const std::string& prompt) {
    auto length = static_cast<uint32_t>(prompt.size());
    asio::write(socket_, std::array<asio::const_buffer, 2>{asio::buffer(&length, sizeof length),
                                                           asio::buffer(prompt)});
    asio::read(socket_, asio::buffer(&length, sizeof length));
    std::string reply(length, 0);
    asio::read(socket_, asio::buffer(reply));
    return reply.erase(0, 1);
  }

  std::string ask_bridge(const ClassSource& source, const std::string& prompt) {
    if (!bridge_) {
      Config config("", "");
      config.env.python = source.python;
      bridge_.emplace(
          config, task_text(nlohmann::json{
                      {"task", "algorithm"}, {"callable", source.name}, {"python_path", source.folders}}));
    }
    bridge_->send(std::as_bytes(std::span(prompt)), infinity);
    return std::string(as_text(bridge_->receive(infinity)));
  }

  asio::io_context context_{1};
  asio::local::stream_protocol::socket socket_{context_};
  std::optional<PythonProcess> bridge_;
};

const bool author_registered = Registry<Author>::add<PythonAuthor>("python", "");

}  // namespace
}  // namespace troupe::net
