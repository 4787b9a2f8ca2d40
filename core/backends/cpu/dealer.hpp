#pragma once

#include <tuple>
#include <utility>
#include <vector>

#include "core/support/thread_pool.hpp"

namespace troupe::fused {

/// Deals the tasks of a job out to a pool's threads, in equal shares. Moving a network's numbers between
/// cores can cost a fifth of an update, so each network's tasks go to the same threads in every job, as far
/// as the shares allow. Networks begin at the first thread and at the middle one by turns, since they often
/// come in pairs.
template <class Task>
class Dealer {
 public:
  void add(size_t network, size_t work, const Task& task) {
    if (std::exchange(is_spent_, false)) cards_.clear();
    cards_.push_back({task, network, work, cards_.size()});
  }

  /// Calls `perform(task, thread)` for all that have been added since the last call.
  template <class Perform>
  void run(ThreadPool& pool, size_t threads, const Perform& perform) {
    if (std::exchange(is_spent_, true)) return;
    threads = std::min(threads, cards_.size());
    if (threads <= 1) {
      for (const Card& card : cards_) perform(card.task, size_t{0});
      return;
    }
    const size_t longest = deal(threads);
    pool.run(longest * threads, threads, [&](size_t index, size_t thread) {
      const Hand& hand = hands_[index % threads];
      if (index / threads < hand.count) perform(cards_[hand.first + index / threads].task, thread);
    });
  }

 private:
  struct Card {
    Task task;
    size_t network = 0, work = 0, order = 0, thread = 0;
  };

  struct Hand {
    size_t first = 0, count = 0, work = 0;
  };

  /// Returns the length of the longest hand.
  size_t deal(size_t threads) {
    size_t all_work = 0;
    for (const Card& card : cards_) all_work += card.work;
    // The last networks choose first: they are critics, which are called more often than a policy.
    std::ranges::sort(cards_, [](const Card& one, const Card& other) {
      return std::tie(other.network, other.work, one.order) < std::tie(one.network, one.work, other.order);
    });
    hands_.assign(threads, {});
    for (Card& card : cards_) {
      card.thread = thread_for(card, all_work / threads);
      hands_[card.thread].work += card.work;
      ++hands_[card.thread].count;
    }
    std::ranges::sort(cards_, [](const Card& one, const Card& other) {
      return std::tie(one.thread, other.work, one.order) < std::tie(other.thread, one.work, other.order);
    });
    for (size_t i = 1; i < threads; ++i) hands_[i].first = hands_[i - 1].first + hands_[i - 1].count;
    return std::ranges::max(hands_, {}, &Hand::count).count;
  }

  size_t thread_for(const Card& card, size_t share) const {
    const size_t threads = hands_.size(), home = card.network % 2 * (threads / 2);
    for (size_t i = home; i < home + threads; ++i) {
      const Hand& hand = hands_[i % threads];
      if (hand.count == 0 || hand.work + card.work * 3 / 4 <= share) return i % threads;
    }
    return static_cast<size_t>(std::ranges::min_element(hands_, {}, &Hand::work) - hands_.begin());
  }

  std::vector<Card> cards_;
  std::vector<Hand> hands_;
  bool is_spent_ = false;
};

}  // namespace troupe::fused
