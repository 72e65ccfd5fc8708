#pragma once

#include "problem.h"

namespace plait::arena {

enum class Outcome { kFound, kImpossible, kOutOfSteps };

struct Answer {
  Outcome outcome;
  std::vector<int64_t> offsets = {};
};

// Looks for offsets that keep every buffer under its ceiling. The buffers are sorted by span.
Answer search(const std::vector<Buffer>& buffers, int64_t budget, Meter& meter);

}  // namespace plait::arena
