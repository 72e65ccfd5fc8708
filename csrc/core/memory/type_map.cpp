#include "core/memory/type_map.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

namespace plait {
namespace {

template <bool kGathers>
[[gnu::always_inline]] inline void copy_run(intptr_t address, std::byte* packed, size_t bytes) {
  auto* const memory = reinterpret_cast<std::byte*>(address);
  kGathers ? std::memcpy(packed, memory, bytes) : std::memcpy(memory, packed, bytes);
}

template <bool kGathers>
void copy_runs(intptr_t address, intptr_t stride, size_t count, size_t bytes, std::byte* packed) {
  const auto loop = [&](auto size) {
    for (; count--; address += stride, packed += size) copy_run<kGathers>(address, packed, size);
  };
  // A size that the compiler knows needs no call.
  if (bytes == 4) return loop(std::integral_constant<size_t, 4>());
  if (bytes == 8) return loop(std::integral_constant<size_t, 8>());
  if (bytes == 16) return loop(std::integral_constant<size_t, 16>());
  loop(bytes);
}

}  // namespace

TypeMap::TypeMap(size_t bytes) : bytes_(bytes) {
  if (bytes) rows_.push_back({0, 0, 1, bytes});
}

void TypeMap::add(intptr_t offset, size_t count, intptr_t stride,
                  const std::shared_ptr<const TypeMap>& item) {
  if (!count || !item->bytes_) return;
  Row row{offset, stride, count, item->bytes_};
  const Row& only = item->rows_.front();
  const bool is_one_row = item->rows_.size() == 1;
  if (is_one_row && only.count == 1) {
    row.offset += only.offset, row.inner = only.inner;
  } else if (is_one_row && (count == 1 || stride == intptr_t(only.count) * only.stride)) {
    row = {offset + only.offset, only.stride, count * only.count, only.item_bytes, only.inner};
  } else {
    row.inner = item;
  }
  if (!row.inner && row.stride == intptr_t(row.item_bytes)) {
    row.item_bytes *= std::exchange(row.count, 1);
  }
  row.packed_start = std::exchange(bytes_, bytes_ + count * item->bytes_);
  Row* const last = rows_.empty() ? nullptr : &rows_.back();
  if (last && last->is_run() && row.is_run() &&
      last->offset + intptr_t(last->item_bytes) == row.offset) {
    last->item_bytes += row.item_bytes;
  } else {
    rows_.push_back(std::move(row));
  }
}

std::optional<intptr_t> TypeMap::contiguous_start() const {
  if (rows_.empty()) return 0;
  return rows_.size() == 1 && rows_[0].is_run() ? std::optional(rows_[0].offset) : std::nullopt;
}

template <bool kGathers>
void TypeMap::copy(intptr_t base, size_t offset, size_t bytes, std::byte* packed) const {
  if (!bytes) return;
  auto row =
      offset ? std::ranges::upper_bound(rows_, offset, {}, &Row::packed_start) - 1 : rows_.begin();
  for (offset -= row->packed_start; bytes; ++row, offset = 0) {
    const size_t size = row->item_bytes;
    size_t item = offset ? offset / size : 0, within = offset - item * size;
    while (bytes && item < row->count) {
      const intptr_t address = base + row->offset + intptr_t(item) * row->stride;
      size_t items = 1, moved = std::min(bytes, size - within);
      if (row->inner) {
        row->inner->copy<kGathers>(address, within, moved, packed);
      } else if (moved < size || row->count == 1) {
        copy_run<kGathers>(address + within, packed, moved);
      } else {
        items = std::min(row->count - item, bytes / size), moved = items * size;
        copy_runs<kGathers>(address, row->stride, items, size, packed);
      }
      item += items, within = 0, packed += moved, bytes -= moved;
    }
  }
}

void TypeMap::gather(size_t offset, size_t bytes, std::byte* to) const {
  copy<true>(0, offset, bytes, to);
}

void TypeMap::scatter(size_t offset, size_t bytes, const std::byte* from) const {
  copy<false>(0, offset, bytes, const_cast<std::byte*>(from));
}

}  // namespace plait
