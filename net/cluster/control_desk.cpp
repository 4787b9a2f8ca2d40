#include "net/cluster/control_desk.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "core/support/json.hpp"

namespace troupe::net {
namespace {

constexpr size_t most_orders = 64;

bool is_done(const std::shared_future<std::string>& order) {
  return order.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
}

}  // namespace

ControlDesk::~ControlDesk() {
  if (!orders_.empty() && !steering_->result(0))
    steering_->end({{}, "error", "", "its coordinator has stopped"});
}

Reply ControlDesk::take(const std::vector<std::string>& words) {
  if (orders_.size() >= most_orders) {
    const auto oldest =
        std::ranges::find_if(orders_, [](const auto& entry) { return is_done(entry.second); });
    if (oldest == orders_.end())
      return {Reply::Verdict::later, fmt::format("{} orders are waiting already", most_orders)};
    orders_.erase(oldest);
  }
  // With the time, so that a successor takes none of these for its own.
  const std::string ticket = fmt::format("{:012}-{}", ++taken_, unix_seconds());
  orders_[ticket] = std::async(std::launch::async, [this, words] {
    nlohmann::json outcome{{"error", ""}, {"usage", false}};
    try {
      carry_out(words);
    } catch (const std::exception& error) {
      outcome = {{"error", error.what()}, {"usage", dynamic_cast<const UsageError*>(&error) != nullptr}};
    }
    return json_text(outcome);
  });
  return {Reply::Verdict::answer, ticket};
}

Reply ControlDesk::outcome(const std::string& ticket) const {
  const auto found = orders_.find(ticket);
  if (found == orders_.end()) return {Reply::Verdict::later, "it has been started again since the order"};
  return {Reply::Verdict::answer, is_done(found->second) ? found->second.get() : ""};
}

void ControlDesk::carry_out(const std::vector<std::string>& words) const {
  const std::string order = words.empty() ? "" : words.front();
  const double seconds = steering_->spec()->config().cluster.patience_seconds;
  log_(Severity::info, fmt::format("an operator orders: {:.500}", fmt::format("{}", fmt::join(words, " "))));
  if (order == "set") return steering_->change(std::span(words).subspan(1), seconds);
  if (order == "resume") return steering_->hold(false);
  if (order != "pause" && order != "checkpoint") fail<UsageError>("there is no order {:.100}", order);
  if (order == "pause") steering_->hold(true);
  steering_->checkpoint(seconds);
}

}  // namespace troupe::net
