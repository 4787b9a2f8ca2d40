#include "core/mirror/remote.hpp"

#include <utility>

namespace troupe {

void Errand::ask(const Remote::Request& request, Then then) {
  transfer_ = remote_.start(request);
  then_ = std::move(then);
}

void Errand::advance() {
  while (std::unique_ptr<Remote::Transfer> transfer = std::move(transfer_)) {
    const std::optional<std::string> answer = transfer->poll();
    if (!answer) return void(transfer_ = std::move(transfer));
    std::exchange(then_, {})(*answer);
  }
}

void Errand::complete(double seconds) {
  const double deadline = remote_.now() + seconds;
  for (advance(); busy(); advance()) {
    if (remote_.now() > deadline) transfer_.reset(), fail("no answer within {} s", seconds);
    remote_.rest(0.005);
  }
}

}  // namespace troupe
