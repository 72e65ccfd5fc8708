// A round's last copy, put off so that it shares a pass with the next round's first: one drains a
// slot while the other fills one, and their waits for memory overlap.
//
// The two cannot conflict, as rounds take different parts of the arrays and different halves of
// the staging. No peer can tell, as no signal or wait comes between them.
#pragma once

#include <utility>

#include "kernels/kernels.hpp"

namespace plait {

class DeferredCopy {
 public:
  explicit operator bool() const { return bytes_ > 0; }

  void defer(const Operands& copy) {
    copies_[0] = {copy.destinations[0], copy.sources[0], copy.non_temporal != 0};
    bytes_ = copy.bytes;
  }

  void finish() {
    if (bytes_) copy_together(copies_, 1, std::exchange(bytes_, 0));
  }

  // Returns false if it has done only itself, and left the other copy.
  bool finish_with(const Operands& other) {
    const bool fits = other.bytes == bytes_ && other.destination_count < kMaxCopies;
    size_t count = 1;
    for (size_t d = 0; fits && d < other.destination_count; ++d) {
      if (other.destinations[d] == other.sources[0]) continue;
      copies_[count++] = {other.destinations[d], other.sources[0],
                          bool(other.non_temporal >> d & 1)};
    }
    copy_together(copies_, count, std::exchange(bytes_, 0));
    return fits;
  }

 private:
  Copy copies_[kMaxCopies];
  size_t bytes_ = 0;
};

}  // namespace plait
