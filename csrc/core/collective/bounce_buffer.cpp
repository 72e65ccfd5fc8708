#include "core/collective/bounce_buffer.hpp"

#include <cstring>

namespace plait {
namespace {

size_t part_in_round(size_t bytes, size_t begin, size_t round_bytes) {
  return std::min(round_bytes, bytes - std::min(begin, bytes));
}

}  // namespace

std::byte* BounceBuffer::load(const Invocation& invocation, size_t round) {
  const Binding& binding = invocation.call->staged;
  const size_t round_bytes = binding.round_bytes(), begin = round * round_bytes;
  if (lines_.size() * kCacheLine < binding.bounce_bytes)
    lines_.resize(binding.bounce_bytes / kCacheLine);
  const Noncontiguous* const strided = invocation.strided[0];
  for (const Window& window : binding.windows[0]) {
    std::byte* const to = data() + window.bounce_offset;
    const size_t offset = window.array_offset + begin;
    const size_t bytes = part_in_round(window.bytes, begin, round_bytes);
    if (const size_t padded = part_in_round(window.padded_bytes, begin, round_bytes);
        padded > bytes) {
      std::memset(to + bytes, 0, padded - bytes);
    }
    if (!bytes) continue;
    if (!invocation.call->widens) {
      strided ? strided->gather(offset, bytes, to)
              : copy_bytes(to, invocation.arrays[0] + offset, bytes);
    } else if (strided) {
      halves_.resize(std::max(halves_.size(), bytes / 2));
      strided->gather(offset / 2, bytes / 2, halves_.data());
      widen_halves(to, halves_.data(), bytes / sizeof(float));
    } else {
      widen_halves(to, invocation.arrays[0] + offset / 2, bytes / sizeof(float));
    }
  }
  // A step adds the offset of its extent, which includes the earlier rounds.
  return reinterpret_cast<std::byte*>(reinterpret_cast<uintptr_t>(data()) - begin);
}

void BounceBuffer::store(const Invocation& invocation, size_t round) {
  const Binding& binding = invocation.call->staged;
  const size_t round_bytes = binding.round_bytes(), begin = round * round_bytes;
  const Noncontiguous* const strided = invocation.strided[1];
  for (const Window& window : binding.windows[1]) {
    std::byte* const from = data() + window.bounce_offset;
    size_t offset = window.array_offset + begin;
    size_t bytes = part_in_round(window.bytes, begin, round_bytes);
    if (!bytes) continue;
    if (invocation.call->widens) {
      narrow_floats(from, from, bytes / sizeof(float));
      offset /= 2, bytes /= 2;
    }
    strided ? strided->scatter(offset, bytes, from)
            : copy_bytes(invocation.arrays[1] + offset, from, bytes);
  }
}

}  // namespace plait
