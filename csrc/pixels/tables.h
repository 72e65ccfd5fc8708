// Maps bytes through a table of 256 wider entries.
#pragma once

#include <cstdint>

namespace plait::pixels {

// The bytes lie `step` apart. T is uint16_t or uint32_t.
template <class T>
void map_plane(const uint8_t* in, int64_t step, const T* table, T* out, int64_t pixels);

}  // namespace plait::pixels
