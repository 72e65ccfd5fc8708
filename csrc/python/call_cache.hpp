// Calls that Python has validated and bound, found again from their raw arguments.
#pragma once

#include <algorithm>
#include <array>
#include <optional>
#include <unordered_map>
#include <vector>

#include "python/arrays.hpp"

namespace plait {

// operation, x, out, op, root, algorithm
using Arguments = std::span<PyObject* const, 6>;

// All that validation depends on. Objects count by identity, so an entry keeps them alive.
class CallKey {
 public:
  // Empty for arguments that are not worth a key: they take the long way.
  static std::optional<CallKey> of(Arguments arguments) {
    CallKey key;
    for (const size_t at : {0, 3, 4, 5}) key.add(reinterpret_cast<uintptr_t>(arguments[at]));
    if (!key.add_array(arguments[1]) || !key.add_array(arguments[2])) return std::nullopt;
    if (arguments[1] != Py_None && arguments[2] != Py_None) {
      const auto x = bytes_of_contiguous(as_array(arguments[1]));
      const auto out = bytes_of_contiguous(as_array(arguments[2]));
      const auto distance = reinterpret_cast<intptr_t>(out.data()) - intptr_t(x.data());
      const bool overlap = distance < intptr_t(x.size()) && -distance < intptr_t(out.size());
      key.add(overlap);
      key.add(overlap ? distance : 0);
    }
    return key;
  }

  bool operator==(const CallKey& other) const {
    uintptr_t difference = size_ ^ other.size_;
    for (size_t at = 0; at < std::min(size_, other.size_); ++at) {
      difference |= words_[at] ^ other.words_[at];
    }
    return difference == 0;
  }

  struct Hash {
    size_t operator()(const CallKey& key) const noexcept { return key.hash_; }
  };

 private:
  static constexpr int kMaxAxes = 8;

  CallKey() {}

  void add(uintptr_t word) {
    words_[size_++] = word;
    hash_ = hash_ * 31 + word;
  }

  bool add_array(PyObject* object) {
    if (object == Py_None) return add(0), true;
    if (!PyArray_CheckExact(object)) return false;
    PyArrayObject* array = as_array(object);
    const int axes = PyArray_NDIM(array);
    if (!PyArray_IS_C_CONTIGUOUS(array) || axes > kMaxAxes) return false;
    add(reinterpret_cast<uintptr_t>(PyArray_DESCR(array)));
    add(axes * 2 + bool(PyArray_ISWRITEABLE(array)));
    for (int axis = 0; axis < axes; ++axis) add(PyArray_DIM(array, axis));
    return true;
  }

  std::array<uintptr_t, 6 + 2 * (2 + kMaxAxes)> words_;
  size_t size_ = 0, hash_ = 0;
};

// Which array plays a part in a call.
enum class Role { none, x, out, fresh };

struct CachedCall {
  nb::object call;
  Role input, output, result;
  std::vector<npy_intp> fresh_shape;  // a fresh array has the dtype of x
  std::vector<nb::object> kept_alive;
  // Of the input and the output, once the call has been checked against arrays of this key.
  std::optional<std::array<size_t, 2>> bytes;
};

class CallCache {
 public:
  CachedCall* find(const CallKey& key) {
    auto& recent = recent_[CallKey::Hash()(key) * 0x9e3779b97f4a7c15 >> (64 - kRecentBits)];
    if (recent && recent->first == key) return &recent->second;
    const auto found = calls_.find(key);
    return found == calls_.end() ? nullptr : &(recent = &*found)->second;
  }

  void remember(Arguments arguments, CachedCall entry) {
    const auto key = CallKey::of(arguments);
    if (!key) return;
    for (const size_t at : {0, 3, 4, 5}) entry.kept_alive.push_back(nb::borrow(arguments[at]));
    for (PyObject* array : {arguments[1], arguments[2]}) {
      if (array == Py_None) continue;
      entry.kept_alive.push_back(
          nb::borrow(reinterpret_cast<PyObject*>(PyArray_DESCR(as_array(array)))));
    }
    if (calls_.size() >= kMaxCalls) clear();
    calls_.try_emplace(*key, std::move(entry));
  }

  void clear() {
    recent_ = {};
    std::exchange(calls_, {});  // releasing objects may run Python, which must find it empty
  }

 private:
  static constexpr size_t kMaxCalls = 4096;
  static constexpr int kRecentBits = 8;

  std::unordered_map<CallKey, CachedCall, CallKey::Hash> calls_;
  std::array<std::pair<const CallKey, CachedCall>*, 1 << kRecentBits> recent_{};
};

}  // namespace plait
