// Elements of any real dtype as doubles, so that one loop serves all of an operator's dtypes.
#include <math.h>

#include <cstdint>
#include <type_traits>

#include "plait_aclnn.h"

namespace {

// A float of 16 bits. It rounds once, to nearest even.
template <int kFractionBits>
struct Half {
  static constexpr int kOne = 1 << kFractionBits;
  static constexpr int kInfinity = 0x8000 - kOne;
  static constexpr int kLowestExponent = 2 - (1 << (14 - kFractionBits));

  explicit Half(double value) {
    int magnitude = isnan(value) ? kInfinity + kOne / 2 : kInfinity;
    if (isfinite(value)) {
      const int exponent = ilogb(value) > kLowestExponent ? ilogb(value) : kLowestExponent;
      // A significand that rounds up to 2 carries into the exponent.
      const int rounded = (exponent - kLowestExponent) * kOne +
                          int(nearbyint(ldexp(fabs(value), kFractionBits - exponent)));
      if (rounded < kInfinity) magnitude = rounded;
    }
    bits = uint16_t(magnitude | (signbit(value) ? 0x8000 : 0));
  }

  explicit operator double() const {
    const int magnitude = bits & 0x7FFF;
    const int steps = magnitude < kOne ? 0 : magnitude / kOne - 1;
    double value = ldexp(magnitude - steps * kOne, steps + kLowestExponent - kFractionBits);
    if (magnitude >= kInfinity) value = magnitude == kInfinity ? INFINITY : NAN;
    return bits & 0x8000 ? -value : value;
  }

  uint16_t bits;
};

template <typename Action>
void with_type(aclDataType dtype, void* address, Action action) {
  // clang-format off
  switch (dtype) {
    case ACL_BOOL: return action(static_cast<bool*>(address));
    case ACL_INT8: return action(static_cast<int8_t*>(address));
    case ACL_INT16: return action(static_cast<int16_t*>(address));
    case ACL_INT32: return action(static_cast<int32_t*>(address));
    case ACL_INT64: return action(static_cast<int64_t*>(address));
    case ACL_UINT8: return action(static_cast<uint8_t*>(address));
    case ACL_UINT16: return action(static_cast<uint16_t*>(address));
    case ACL_UINT32: return action(static_cast<uint32_t*>(address));
    case ACL_UINT64: return action(static_cast<uint64_t*>(address));
    case ACL_FLOAT16: return action(static_cast<Half<10>*>(address));
    case ACL_BF16: return action(static_cast<Half<7>*>(address));
    case ACL_FLOAT: return action(static_cast<float*>(address));
    case ACL_DOUBLE: return action(static_cast<double*>(address));
    default: return;
  }
  // clang-format on
}

double load(aclDataType dtype, const void* address) {
  double value = NAN;
  with_type(dtype, const_cast<void*>(address), [&](auto* element) { value = double(*element); });
  return value;
}

}  // namespace

size_t plaitDataTypeSize(aclDataType dtype) {
  switch (dtype) {
    case ACL_HIFLOAT8:
    case ACL_FLOAT8_E5M2:
    case ACL_FLOAT8_E4M3FN:
    case ACL_FLOAT8_E8M0:
      return 1;
    case ACL_COMPLEX32:
      return 4;
    case ACL_COMPLEX64:
      return 8;
    case ACL_COMPLEX128:
      return 16;
    default:
      size_t size = 0;
      with_type(dtype, nullptr, [&](auto* element) { size = sizeof *element; });
      return size;
  }
}

double plaitTensorGet(const aclTensor* tensor, int64_t index) {
  return load(plaitTensorDataType(tensor), plaitTensorElement(tensor, index));
}

void plaitTensorSet(const aclTensor* tensor, int64_t index, double value) {
  with_type(plaitTensorDataType(tensor), plaitTensorElement(tensor, index),
            [&]<class T>(T* element) {
              if constexpr (std::is_integral_v<T> && !std::is_same_v<T, bool>) {
                // Through 64 bits, so that a narrow integer wraps round as in PyTorch.
                *element = value < 0 ? T(int64_t(value)) : T(uint64_t(value));
              } else {
                *element = T(value);
              }
            });
}

double plaitScalarGet(const aclScalar* scalar) {
  return load(plaitScalarDataType(scalar), plaitScalarData(scalar));
}
