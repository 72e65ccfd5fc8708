// Sends and receives so plain that Python's checks could find nothing to refuse or to prepare.
#pragma once

#include <algorithm>
#include <vector>

#include "python/operation.hpp"

namespace plait {

class PlainMessages {
 public:
  // Overlaps are looked for pair by pair.
  static constexpr size_t kMaxItems = 64;

  // Python has checked a message with this dtype, and has opened the link to this other rank.
  void allow(size_t peer, nb::handle dtype, std::string_view label) {
    if (peers_.size() <= peer) peers_.resize(peer + 1);
    peers_[peer] = true;
    if (label_of(dtype.ptr())) return;
    if (dtypes_.size() == kMaxDtypes) dtypes_.erase(dtypes_.begin());
    label.copy(dtypes_.emplace_back(nb::borrow(dtype)).label.data(), sizeof(TypeLabel));
  }

  // Returns false for anything else, right or wrong.
  bool add(Operation& operation, bool sends, PyObject* x, PyObject* peer, PyObject* tag) const {
    if (!PyLong_CheckExact(tag)) return false;
    int tag_overflow = 0, peer_overflow = 0;
    const int64_t tag_number = PyLong_AsLongLongAndOverflow(tag, &tag_overflow);
    if (tag_overflow) return false;
    if (peer == Py_None) return true;
    if (!PyLong_CheckExact(peer) || !PyArray_CheckExact(x)) return false;
    const size_t rank = PyLong_AsLongLongAndOverflow(peer, &peer_overflow);
    PyArrayObject* array = as_array(x);
    const TypeLabel* label = label_of(reinterpret_cast<PyObject*>(PyArray_DESCR(array)));
    if (rank >= peers_.size() || !peers_[rank] || !label || !PyArray_IS_C_CONTIGUOUS(array) ||
        !(sends || PyArray_ISWRITEABLE(array))) {
      return false;
    }
    const auto memory = bytes_of_contiguous(array);
    for (const Transfer& other : operation.transfers) {
      const bool overlap = memory.data() < other.data + other.envelope.bytes &&
                           other.data < memory.data() + memory.size();
      if (overlap && !(sends && other.sends)) return false;
    }
    operation.add_transfer(sends, array, rank, tag_number).envelope.contents.type = *label;
    return true;
  }

  // The classes of a batch's items, which are tuples of an array, a peer and a tag.
  inline static PyTypeObject *send_type = nullptr, *receive_type = nullptr;

 private:
  static constexpr size_t kMaxDtypes = 32;

  struct Dtype {
    nb::object object;
    TypeLabel label{};
  };

  const TypeLabel* label_of(PyObject* dtype) const {
    const auto found = std::ranges::find(dtypes_, dtype, [](auto& d) { return d.object.ptr(); });
    return found == dtypes_.end() ? nullptr : &found->label;
  }

  std::vector<bool> peers_;
  std::vector<Dtype> dtypes_;
};

}  // namespace plait
