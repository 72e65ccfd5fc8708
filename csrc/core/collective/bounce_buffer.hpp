// The bounce buffer: where a round finds its part of arrays that a plan cannot use as they are.
//
// Those are strided arrays, ones that lack a uniform plan's padding or the layout that the plan was
// proved for, inputs that the plan would overwrite, and float16 that is to be summed as float32.
// A round reads all of its input before it writes any output, and other rounds use other parts of
// each block, so the arrays may overlap as in any in-place call.
#pragma once

#include "core/engine/invocation.hpp"

namespace plait {

class BounceBuffer {
 public:
  // Returns what to count the round's input and output from, in place of the arrays.
  std::byte* load(const Invocation& invocation, size_t round);
  void store(const Invocation& invocation, size_t round);

 private:
  struct alignas(kCacheLine) Line {
    std::byte bytes[kCacheLine];
  };

  std::byte* data() { return reinterpret_cast<std::byte*>(lines_.data()); }

  std::vector<Line> lines_;
  std::vector<std::byte> halves_;  // strided float16, between packing and widening
};

}  // namespace plait
