#include "net/cluster/questions.hpp"

#include <thread>

#include <nlohmann/json.hpp>

#include "core/support/json.hpp"
#include "core/support/stopwatch.hpp"
#include "net/cluster/agreement.hpp"

namespace troupe::net {

Questions::Questions(const Config& config, const Secret& secret)
    : address_(config.nodes.head().address.value()),
      patience_seconds_(config.cluster.patience_seconds),
      switchboard_(secret, config.cluster.tls, config.cluster.encrypt, config.cluster.timeout_seconds, {}) {}

std::string Questions::status() {
  return ask({"status", "", ""});
}

void Questions::order(const std::vector<std::string>& words) {
  const std::string ticket = ask({"order", "", "", {}, words});
  std::string answer;
  for (int wait = 10; answer.empty(); wait = std::min(2 * wait, 500)) {
    std::this_thread::sleep_for(std::chrono::milliseconds(wait));
    try {
      answer = ask({"outcome", "", "", {}, {ticket}});
    } catch (const Error& error) {
      fail("the order was taken, and then the run ended or was lost: {}", error.what());
    }
  }
  const nlohmann::json outcome = parse_json(answer);
  const std::string error = outcome.at("error");
  if (outcome.at("usage")) throw UsageError(error);
  if (!error.empty()) throw Error(error);
}

std::vector<std::string> Questions::record(const std::string& name, const Log& log) {
  return record_among(ask_patiently({"settings", name, ""}, log));
}

std::string Questions::config(const std::string& name, const Log& log) {
  return ask_patiently({"config", name, ""}, log);
}

std::string Questions::ask(const Hello& hello) {
  try {
    return switchboard_.call(address_, hello).answer;
  } catch (const Error& error) {
    fail("cannot ask the coordinator at {}: {}", address_.text(), error.what());
  }
}

std::string Questions::ask_patiently(const Hello& hello, const Log& log) {
  std::string said;
  for (const Stopwatch waited;; std::this_thread::sleep_for(std::chrono::milliseconds(200))) {
    try {
      return switchboard_.call(address_, hello).answer;
    } catch (const Refusal& refusal) {
      fail<Refusal>("cannot join the coordinator at {}: {}", address_.text(), refusal.what());
    } catch (const Error& error) {
      const std::string problem =
          fmt::format("waiting for the coordinator at {}: {}", address_.text(), error.what());
      if (waited.seconds() > patience_seconds_)
        fail<OutOfPatience>("gave up on joining the run after {} s: {}", patience_seconds_, problem);
      if (std::exchange(said, problem) != problem) log(Severity::info, problem);
    }
  }
}

}  // namespace troupe::net
