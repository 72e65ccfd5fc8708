// Copying into shared memory that another core has read last, and will read next.
//
// Between cores that share no cache, writing past the caches is up to three times as quick as
// winning each line back; between others it is slower. No table says which holds: a virtual
// machine hides it, and processes move. So now and then a copy does half each way, and is timed.
#pragma once

#include <algorithm>
#include <atomic>

#include "core/os/system.hpp"
#include "kernels/kernels.hpp"

namespace plait {

class AdaptiveCopy {
 public:
  static constexpr size_t kLeastBytes = 16 << 10;  // less is too brief to time

  void copy(std::byte* to, const std::byte* from, size_t bytes) {
    if (bytes < kLeastBytes) return copy_bytes(to, from, bytes);
    if (--until_trial_ > 0) return copy_bytes(to, from, bytes, votes_ > kMostVotes / 2);
    const size_t half = bytes / 2;
    const auto start = time_after_stores();
    copy_bytes(to, from, half, false);
    const auto middle = time_after_stores();
    copy_bytes(to + half, from + half, bytes - half, true);
    // Streaming must win clearly, because its reader then has to go to memory.
    const bool non_temporal_won = 3 * (middle - start) > 4 * (time_after_stores() - middle);
    votes_ = std::clamp(votes_ + (non_temporal_won ? 1 : -1), 0, kMostVotes);
    until_trial_ = votes_ == 0 || votes_ == kMostVotes ? kCopiesPerTrial : 1;
  }

 private:
  static constexpr int kMostVotes = 5, kCopiesPerTrial = 32;

  // Stores that are still on their way would make a short streaming copy look twice as quick.
  static Clock::time_point time_after_stores() {
    std::atomic_thread_fence(std::memory_order_seq_cst);
    return Clock::now();
  }

  int votes_ = 0, until_trial_ = kCopiesPerTrial;
};

}  // namespace plait
