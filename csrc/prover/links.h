// Links between hosts. A link runs from one stream to one rank and delivers in order. A write on it
// has landed once a wait has consumed a later signal of the same link.
//
// A clock entry per link would make clocks ranks^2 wide. Each link lists those waits instead.
#pragma once

#include <algorithm>

#include "clock.h"

namespace plait::prover {

// The n-th signal of a link, from 1. A write is known by the first signal that follows it.
struct LinkPosition {
  int link = kNone;
  uint32_t number = 0;
};

class Links {
 public:
  LinkPosition next_signal(int stream, int rank) {
    int link = find(stream, rank);
    return {link, links_[link].signals + 1};
  }

  LinkPosition write(int stream, int rank, int task) {
    LinkPosition position = next_signal(stream, rank);
    links_[position.link].unsignalled.push_back(task);
    return position;
  }

  LinkPosition signal(int stream, int rank) {
    int link = find(stream, rank);
    links_[link].unsignalled.clear();
    return {link, ++links_[link].signals};
  }

  void consume(LinkPosition signal, Event wait) {
    Vector<Receipt>& receipts = links_[signal.link].receipts[wait.lane];
    if (receipts.empty() || receipts.back().number < signal.number) {
      receipts.push_back({signal.number, wait.time});
    }
  }

  bool has_landed(LinkPosition write, const Clock& clock) const {
    for (const auto& [lane, receipts] : links_[write.link].receipts) {
      Budget::spend(Budget::kVisit);
      auto first = std::ranges::lower_bound(receipts, write.number, {}, &Receipt::number);
      if (first != receipts.end() && clock.covers({lane, first->time})) return true;
    }
    return false;
  }

  // Calls visit(task, rank) for the stream's writes that no signal has followed.
  void each_unsignalled(int stream, auto visit) const {
    auto end = index_.lower_bound({stream + 1, 0});
    for (auto entry = index_.lower_bound({stream, 0}); entry != end; ++entry) {
      for (int task : links_[entry->second].unsignalled) visit(task, entry->first.second);
    }
  }

 private:
  struct Receipt {
    uint32_t number, time;
  };
  struct Link {
    uint32_t signals = 0;
    Vector<int> unsignalled;
    Map<int, Vector<Receipt>> receipts;  // by lane; numbers and times both rise
  };

  int find(int stream, int rank) {
    auto [entry, added] = index_.try_emplace({stream, rank}, links_.size());
    if (added) links_.emplace_back();
    return entry->second;
  }

  Map<std::pair<int, int>, int> index_;
  Vector<Link> links_;
};

}  // namespace plait::prover
