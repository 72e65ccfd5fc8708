// The loops that only move bytes. Like lanes.hpp, compiled once per instruction set.
#pragma once

#include "kernels/kernels.hpp"
#include "kernels/lanes.hpp"

namespace plait {
namespace {

// A slot's lines were last read by another core. Asking for them ahead overlaps their hand-over.
constexpr size_t kClaimAheadBytes = 1 << 10;

template <size_t kCopies>
void copy_lines(const Copy* given, size_t bytes) {
  // Each copy starts at its destination's first whole line.
  Copy copies[kCopies];
  size_t heads[kCopies], longest_head = 0;
  for (size_t c = 0; c < kCopies; ++c) {
    const auto [to, from, streams] = given[c];
    heads[c] = bytes_to_next_line(to);
    if (heads[c]) __builtin_memcpy(to, from, heads[c]);
    copies[c] = {to + heads[c], from + heads[c], streams};
    if (heads[c] > longest_head) longest_head = heads[c];
  }
  size_t at = 0;
  for (; at + kLineBytes <= bytes - longest_head; at += kLineBytes) {
    const bool has_more = at + kClaimAheadBytes < bytes;
    Vector<uint8_t> lines[kCopies][kLineBytes / kVectorBytes];
#pragma GCC unroll 3
    for (size_t c = 0; c < kCopies; ++c) {
      for (size_t part = 0; part < kLineBytes / kVectorBytes; ++part) {
        lines[c][part] = read<Vector<uint8_t>>(copies[c].from + at + part * kVectorBytes);
      }
    }
#pragma GCC unroll 3
    for (size_t c = 0; c < kCopies; ++c) {
      const auto [to, _, streams] = copies[c];
      if (!streams && has_more) __builtin_prefetch(to + at + kClaimAheadBytes, 1);
      for (size_t part = 0; part < kLineBytes / kVectorBytes; ++part) {
        std::byte* place = to + at + part * kVectorBytes;
        streams ? write_through(place, lines[c][part]) : write(place, lines[c][part]);
      }
    }
  }
  bool streamed = false;
  for (size_t c = 0; c < kCopies; ++c) {
    const auto [to, from, streams] = copies[c];
    if (const size_t tail = bytes - heads[c] - at) __builtin_memcpy(to + at, from + at, tail);
    streamed |= streams;
  }
  if (streamed) finish_writing_through();
}

// Two streaming copies in one loop can take ten times as long, depending on where their operands
// lie in their pages. So each but the first gets a pass of its own.
void copy_all(const Copy* copies, size_t count, size_t bytes) {
  if (bytes < kLeastLoopBytes) {
    for (size_t c = 0; c < count; ++c) copy_few(copies[c].to, copies[c].from, bytes);
    return;
  }
  Copy joint[kMaxCopies], apart[kMaxCopies];
  size_t joints = 0, aparts = 0;
  bool streams = false;
  for (size_t c = 0; c < count; ++c) {
    (streams && copies[c].streams ? apart[aparts++] : joint[joints++]) = copies[c];
    streams |= copies[c].streams;
  }
  static_assert(kMaxCopies == 3);
  if (joints)
    (joints == 1 ? copy_lines<1> : joints == 2 ? copy_lines<2> : copy_lines<3>)(joint, bytes);
  for (size_t c = 0; c < aparts; ++c) copy_lines<1>(apart + c, bytes);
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
    copies[count++] = {operands.destinations[d], from, is_set(operands.streamed, d)};
  }
  copy_all(copies, count, operands.bytes);
}

}  // namespace
}  // namespace plait
