// A request with its parts, and the Python objects whose memory they use.
#pragma once

#include <string>
#include <vector>

#include "core/engine/process.hpp"
#include "python/arrays.hpp"

namespace plait {

class Operation {
 public:
  struct Storage {
    std::vector<Transfer> transfers;
    std::vector<nb::object> arrays;
  };

  explicit Operation(Engine& engine) : engine(engine) {}
  Operation(const Operation&) = delete;
  ~Operation() {
    if (!request.done() && engine.process().is_ours()) abandon();
  }

  // The array must be contiguous.
  Transfer& add_transfer(bool sends, PyArrayObject* array, int64_t peer, int64_t tag) {
    const auto memory = bytes_of_contiguous(array);
    transferred_.push_back(nb::borrow(reinterpret_cast<PyObject*>(array)));
    bytes += memory.size();
    Transfer& transfer = transfers.emplace_back();
    transfer.sends = sends;
    transfer.peer = peer;
    transfer.data = memory.data();
    transfer.request = &request;
    transfer.envelope.item_bytes = PyArray_ITEMSIZE(array);
    transfer.envelope.tag = tag;
    transfer.envelope.bytes = memory.size();
    if (const size_t axes = PyArray_NDIM(array); axes > 1) {
      transfer.envelope.contents.shape = Shape::of(std::span(PyArray_DIMS(array), axes));
    }
    return transfer;
  }

  // Drops the transfers, and swaps the memory that held them.
  void swap_storage(Storage& storage) {
    transfers.clear();
    transferred_.clear();
    transfers.swap(storage.transfers);
    transferred_.swap(storage.arrays);
  }

  Engine& engine;
  Request request;
  Invocation invocation;
  std::vector<Transfer> transfers;
  size_t bytes = 0;
  std::array<nb::object, 4> kept_alive;

 private:
  [[gnu::cold]] void abandon() {
    engine.stop("abandoned a call");
    if (!invocation.call || !invocation.call->direct) return;
    for (const uint64_t offset : invocation.heap_offsets) engine.process().heap().retire(offset);
  }

  std::vector<nb::object> transferred_;
};

}  // namespace plait
