#pragma once

#include "problem.h"

namespace plait::arena {

// Puts each buffer in turn in the lowest gap that holds it or, with `best_fit`, the smallest.
std::vector<int64_t> place_greedily(const std::vector<Buffer>& buffers, bool best_fit,
                                    Meter& meter);

}  // namespace plait::arena
