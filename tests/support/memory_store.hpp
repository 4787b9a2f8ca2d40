#pragma once

#include <map>

#include "core/mirror/remote.hpp"

namespace troupe::test {

/// Object storage in memory, at its least helpful: a file is seen while it is being written, and a request
/// does a little each time that it is polled. Resting only moves its clock.
class MemoryStore {
 public:
  /// From now on every `Remote` that is opened leads here.
  MemoryStore() : earlier_(Remote::open) {
    Remote::open = [this](const std::string&) { return std::make_unique<Door>(*this); };
  }
  MemoryStore(const MemoryStore&) = delete;
  ~MemoryStore() { Remote::open = earlier_; }

  double now() const { return clock() + rested; }

  std::map<std::string, std::string> files;
  double rested = 0;
  std::function<double()> clock = [] { return 0.0; };
  /// Before each step of a request. It may throw, or return false to put the step off.
  std::function<bool()> may_step = [] { return true; };
  /// After a file has been written in part or whole, or removed.
  std::function<void(const std::string& path, bool is_complete)> on_change = [](const std::string&, bool) {};

 private:
  class Work final : public Remote::Transfer {
   public:
    Work(MemoryStore& store, Remote::Request request) : store_(store), request_(std::move(request)) {}

    std::optional<std::string> poll() override {
      while (store_.may_step()) {
        if (steps_ == 2 * request_.files.size()) return answer();
        step(request_.files[steps_ / 2], steps_ % 2 == 1);
        ++steps_;
      }
      return std::nullopt;
    }

   private:
    using Verb = Remote::Request::Verb;

    void step(const std::string& name, bool is_complete) {
      const std::string path = (fs::path(request_.path) / name).string();
      const auto part = [&](const std::string& text) {
        return text.substr(0, text.size() / (is_complete ? 1 : 2));
      };
      if (request_.verb == Verb::download) {
        create_folder((request_.local / name).parent_path());
        return File(request_.local / name, File::Mode::overwrite).write(part(store_.files.at(path)));
      }
      if (request_.verb == Verb::remove) {
        store_.files.erase(path);
      } else {
        const std::string text = read_text(request_.local / name, SIZE_MAX);
        if (request_.verb == Verb::refresh && store_.files[path] == text) return;
        store_.files[path] = part(text);
      }
      store_.on_change(path, is_complete);
    }

    std::string answer() const {
      std::string text;
      for (const auto& [path, contents] : store_.files) {
        if (request_.verb == Verb::read && path == request_.path) return contents;
        if (request_.verb == Verb::list) text += path + "\n";
        if (request_.verb == Verb::peek) text += path.substr(0, path.find('/')) + "\n";
      }
      return text;
    }

    MemoryStore& store_;
    Remote::Request request_;
    size_t steps_ = 0;
  };

  class Door final : public Remote {
   public:
    explicit Door(MemoryStore& store) : store_(store) {}
    std::unique_ptr<Transfer> start(const Request& request) override {
      return std::make_unique<Work>(store_, request);
    }
    double now() const override { return store_.now(); }
    void rest(double seconds) override { store_.rested += seconds; }

   private:
    MemoryStore& store_;
  };

  decltype(Remote::open) earlier_;
};

}  // namespace troupe::test
