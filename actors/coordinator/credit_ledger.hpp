#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/data/flow.hpp"

namespace troupe {

/// Accounts for every credit: issued = accepted + outstanding + dropped, each drop with its reason.
class CreditLedger {
 public:
  Credit issue(size_t worker, Version version);

  /// Books a shard's verdict: accepted if `drop_reason` is empty. It overrules an earlier write-off.
  /// Returns whether the credit was still outstanding.
  bool settle(const Credit& credit, const std::string& drop_reason);

  /// Drops all that the worker holds, and returns it.
  std::vector<Credit> write_off(size_t worker, const std::string& reason);

  int64_t issued() const { return issued_; }
  int64_t accepted() const { return accepted_; }
  int64_t outstanding() const { return static_cast<int64_t>(outstanding_.size()); }
  const std::map<std::string, int64_t>& dropped() const { return dropped_; }

 private:
  int64_t issued_ = 0;
  int64_t accepted_ = 0;
  std::map<int64_t, Credit> outstanding_;
  std::map<int64_t, std::string> written_off_;  ///< The latest, which a shard may yet settle.
  std::map<std::string, int64_t> dropped_;
};

}  // namespace troupe
