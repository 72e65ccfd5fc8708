#pragma once

#include "core/collective/program.hpp"
#include "core/engine/request.hpp"
#include "core/memory/heap.hpp"

namespace plait {

// One use of a call, on particular arrays.
struct Invocation {
  const Call* call = nullptr;
  std::array<std::byte*, 2> arrays{};  // input and output
  std::array<size_t, 2> bytes{};
  std::array<uint64_t, 2> heap_offsets{kPrivate, kPrivate};
  Request* request = nullptr;
  Invocation* next = nullptr;
};

}  // namespace plait
