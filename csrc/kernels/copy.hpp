// The loops that only move bytes. Like lanes.hpp, compiled once per instruction set.
#pragma once

#include "kernels/kernels.hpp"
#include "kernels/lanes.hpp"

namespace plait {
namespace {

// A slot's lines were last read by another core. Asking for them ahead overlaps their hand-over.
constexpr size_t kClaimAheadBytes = 1 << 10;

constexpr size_t kStrideBytes = 4 * kVectorBytes;

// Only the first copy may be non-temporal. Returns the end of the whole strides from `at` to `end`.
template <size_t kCopies, bool kNonTemporal, bool kClaims>
[[gnu::always_inline]] inline size_t copy_strides(const Copy* copies, size_t at, size_t end) {
  for (; at + kStrideBytes <= end; at += kStrideBytes) {
    // Loads come first: one would wait for an earlier store to the same place in another page.
    Vector<uint8_t> values[kCopies][kStrideBytes / kVectorBytes];
#pragma GCC unroll 3
    for (size_t c = 0; c < kCopies; ++c) {
      for (size_t part = 0; auto& value : values[c]) {
        value = read<Vector<uint8_t>>(copies[c].from + at + part++ * kVectorBytes);
      }
    }
#pragma GCC unroll 3
    for (size_t c = 0; c < kCopies; ++c) {
      const bool non_temporal = kNonTemporal && c == 0;
      std::byte* to = copies[c].to + at;
      for (size_t line = 0; kClaims && !non_temporal && line < kStrideBytes; line += kLineBytes) {
        __builtin_prefetch(to + kClaimAheadBytes + line, 1);
      }
      for (const auto value : values[c]) {
        non_temporal ? write_non_temporal(to, value) : write(to, value);
        to += kVectorBytes;
      }
    }
  }
  return at;
}

template <size_t kCopies, bool kNonTemporal>
void copy_lines(const Copy* given, size_t bytes) {
  // Each copy starts at its destination's first whole line.
  Copy copies[kCopies];
  size_t heads[kCopies], longest_head = 0;
  for (size_t c = 0; c < kCopies; ++c) {
    heads[c] = bytes_to_next_line(given[c].to);
    copy_few(given[c].to, given[c].from, heads[c]);
    copies[c] = {given[c].to + heads[c], given[c].from + heads[c]};
    if (heads[c] > longest_head) longest_head = heads[c];
  }
  const size_t end = bytes - longest_head;
  const size_t claims_end = end > kClaimAheadBytes ? end - kClaimAheadBytes : 0;
  size_t at = copy_strides<kCopies, kNonTemporal, true>(copies, 0, claims_end);
  at = copy_strides<kCopies, kNonTemporal, false>(copies, at, end);
  for (size_t c = 0; c < kCopies; ++c) {
    copy_few(copies[c].to + at, copies[c].from + at, bytes - heads[c] - at);
  }
  if (kNonTemporal) fence_non_temporal();
}

// Two non-temporal copies in one loop can take ten times as long, depending on where their operands
// lie in their pages. So only the first may be one, and any other gets a pass of its own.
void copy_all(const Copy* copies, size_t count, size_t bytes) {
  if (bytes < kLeastLoopBytes || count == 0) {
    for (size_t c = 0; c < count; ++c) copy_few(copies[c].to, copies[c].from, bytes);
    return;
  }
  constexpr void (*kLoops[kMaxCopies][2])(const Copy*, size_t) = {
      {copy_lines<1, false>, copy_lines<1, true>},
      {copy_lines<2, false>, copy_lines<2, true>},
      {copy_lines<3, false>, copy_lines<3, true>}};
  Copy joint[kMaxCopies] = {copies[0]};
  size_t others = 0;
  for (size_t c = 1; c < count; ++c) {
    if (!copies[c].non_temporal) joint[++others] = copies[c];
  }
  kLoops[others][copies[0].non_temporal](joint, bytes);
  for (size_t c = 1; c < count; ++c) {
    if (copies[c].non_temporal) copy_lines<1, true>(copies + c, bytes);
  }
}

void copy_to_all(const Operands& operands) {
  const std::byte* from = operands.sources[0];
  if (operands.bytes < kLeastLoopBytes) {
    for (size_t d = 0; d < operands.destination_count; ++d) {
      if (operands.destinations[d] != from)
        copy_few(operands.destinations[d], from, operands.bytes);
    }
    return;
  }
  Copy copies[kMaxCopies];
  size_t count = 0;
  for (size_t d = 0; d < operands.destination_count; ++d) {
    if (operands.destinations[d] == from) continue;
    if (count == kMaxCopies) {
      copy_all(copies, count, operands.bytes);
      count = 0;
    }
    copies[count++] = {operands.destinations[d], from, is_set(operands.non_temporal, d)};
  }
  copy_all(copies, count, operands.bytes);
}

}  // namespace
}  // namespace plait
