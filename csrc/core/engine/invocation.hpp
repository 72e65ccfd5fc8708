// An invocation: one use of a call, on particular arrays.
#pragma once

#include "core/collective/call.hpp"
#include "core/engine/request.hpp"
#include "core/memory/heap.hpp"
#include "core/memory/noncontiguous.hpp"

namespace plait {

struct Invocation {
  const Call* call = nullptr;
  std::array<std::byte*, 2> arrays{};  // input and output
  std::array<size_t, 2> bytes{};
  std::array<const Noncontiguous*, 2> strided{};  // in the place of an array
  std::array<uint64_t, 2> heap_offsets{kPrivate, kPrivate};
  Request* request = nullptr;
  Invocation* next = nullptr;
};

}  // namespace plait
