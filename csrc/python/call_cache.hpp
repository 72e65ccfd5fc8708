// Calls that Python has validated and bound, found again from their raw arguments.
#pragma once

#include <algorithm>
#include <array>
#include <optional>
#include <unordered_map>
#include <vector>

#include "python/arguments.hpp"

namespace plait {

// All that validation depends on. Objects count by identity, so an entry keeps them alive.
class CallKey {
 public:
  // Empty for arguments that are not worth a key: they take the long way.
  static std::optional<CallKey> of(const Arguments& arguments) {
    CallKey key;
    const auto add = [&](uintptr_t word) { return key.words_[key.size_++] = word, true; };
    return spell(arguments, add) ? std::optional(key) : std::nullopt;
  }

  // The same as `of(arguments) == *this`, in a third of the time.
  bool is_of(const Arguments& arguments) const {
    const uintptr_t* next = words_.data();
    return spell(arguments, [&](uintptr_t word) { return *next++ == word; });
  }

  // Tells most calls of a program apart, from a few of their words.
  static size_t glance(const Arguments& arguments) {
    size_t sum = word_of(arguments.operation) + word_of(arguments.op) + 3 * word_of(arguments.root);
    if (!PyArray_CheckExact(arguments.x)) return sum;
    PyArrayObject* x = as_array(arguments.x);
    return sum + word_of(PyArray_DESCR(x)) + (PyArray_NDIM(x) ? PyArray_DIM(x, 0) : 0);
  }

  static std::array<PyObject*, 4> by_identity(const Arguments& arguments) {
    return {arguments.operation, arguments.op, arguments.root, arguments.algorithm};
  }

  bool operator==(const CallKey&) const = default;

  struct Hash {
    size_t operator()(const CallKey& key) const noexcept {
      size_t hash = 0;
      for (const uintptr_t word : std::span(key.words_).first(key.size_)) hash = hash * 31 + word;
      return hash;
    }
  };

 private:
  static constexpr int kMaxAxes = 8;

  static uintptr_t word_of(const void* object) { return reinterpret_cast<uintptr_t>(object); }

  // Stops at the first word that `take` refuses. No key is the start of another.
  [[gnu::always_inline]] static bool spell(const Arguments& arguments, auto take) {
    for (const PyObject* object : by_identity(arguments)) {
      if (!take(word_of(object))) return false;
    }
    if (!spell_array(arguments.x, take) || !spell_array(arguments.out, take)) return false;
    if (arguments.x == Py_None || arguments.out == Py_None) return true;
    const auto x = bytes_of_contiguous(as_array(arguments.x));
    const auto out = bytes_of_contiguous(as_array(arguments.out));
    const auto distance = intptr_t(word_of(out.data()) - word_of(x.data()));
    const bool overlap = distance < intptr_t(x.size()) && -distance < intptr_t(out.size());
    return take(overlap) && take(overlap ? distance : 0);
  }

  [[gnu::always_inline]] static bool spell_array(PyObject* object, auto take) {
    if (object == Py_None) return take(0);
    if (!PyArray_CheckExact(object)) return false;
    PyArrayObject* array = as_array(object);
    const int axes = PyArray_NDIM(array);
    if (!PyArray_IS_C_CONTIGUOUS(array) || axes > kMaxAxes) return false;
    if (!take(word_of(PyArray_DESCR(array)))) return false;
    if (!take(axes * 2 + bool(PyArray_ISWRITEABLE(array)))) return false;
    for (int axis = 0; axis < axes; ++axis) {
      if (!take(PyArray_DIM(array, axis))) return false;
    }
    return true;
  }

  std::array<uintptr_t, 6 + 2 * (2 + kMaxAxes)> words_{};
  size_t size_ = 0;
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
  CachedCall* find(const Arguments& arguments) {
    auto& recent = recent_[CallKey::glance(arguments) * 0x9e3779b97f4a7c15 >> (64 - kRecentBits)];
    if (recent && recent->first.is_of(arguments)) return &recent->second;
    const auto key = CallKey::of(arguments);
    const auto found = key ? calls_.find(*key) : calls_.end();
    return found == calls_.end() ? nullptr : &(recent = &*found)->second;
  }

  void remember(const Arguments& arguments, CachedCall entry) {
    const auto key = CallKey::of(arguments);
    if (!key) return;
    for (PyObject* object : CallKey::by_identity(arguments))
      entry.kept_alive.push_back(nb::borrow(object));
    for (PyObject* array : {arguments.x, arguments.out}) {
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
