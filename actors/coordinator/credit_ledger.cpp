#include "actors/coordinator/credit_ledger.hpp"

namespace troupe {

Credit CreditLedger::issue(size_t worker, Version version) {
  const Credit credit{issued_++, worker, version};
  outstanding_[credit.ticket] = credit;
  return credit;
}

bool CreditLedger::settle(const Credit& credit, const std::string& drop_reason) {
  const bool was_outstanding = outstanding_.erase(credit.ticket) > 0;
  if (!was_outstanding) {
    const auto earlier = written_off_.extract(credit.ticket);
    if (earlier.empty()) return false;
    --dropped_[earlier.mapped()];
  }
  ++(drop_reason.empty() ? accepted_ : dropped_[drop_reason]);
  return was_outstanding;
}

std::vector<Credit> CreditLedger::write_off(size_t worker, const std::string& reason) {
  std::vector<Credit> lost;
  for (const auto& [ticket, credit] : outstanding_) {
    if (credit.worker == worker) lost.push_back(credit);
  }
  for (const Credit& credit : lost) {
    outstanding_.erase(credit.ticket);
    written_off_[credit.ticket] = reason;
    ++dropped_[reason];
  }
  while (written_off_.size() > 10'000) written_off_.erase(written_off_.begin());
  return lost;
}

}  // namespace troupe
