// The one place where mpi4py's ways to give a buffer are read.
#pragma once

#include <optional>
#include <vector>

#include "core/memory/type_map.hpp"
#include "python/dtypes.hpp"
#include "python/mpi/support.hpp"

namespace plait::mpi {

// What the core knows of a datatype. Python works it out; see _mpi/type_state.py.
struct Datatype {
  std::shared_ptr<const TypeMap> map;
  size_t size = 0;
  intptr_t extent = 0, true_lb = 0, true_ub = 0;
  std::optional<intptr_t> start;     // of an item that is contiguous
  const DType* signature = nullptr;  // none for raw bytes, which match any type
  const DType* element = nullptr;    // none if it cannot be reduced
  const Datatype* padded = nullptr;  // a pair of a value and an index is reduced with its holes
  bool is_committed = false, is_null = false;
  PyObject* object = nullptr;
};

// Items of one datatype.
struct Block {
  size_t bytes() const { return count * type->size; }
  bool is_contiguous() const {
    return !count || (type->start && (count == 1 || type->extent == intptr_t(type->size)));
  }
  std::byte* start() const {
    return reinterpret_cast<std::byte*>(address + type->start.value_or(0));
  }

  intptr_t address = 0;
  size_t count = 0;
  const Datatype* type = nullptr;
};

// A buffer, with a block for each peer if it is a collective's.
class Buffer {
 public:
  // With equal blocks, as in Alltoall; with counts and displacements, as in Alltoallv; or also with
  // a datatype for each, as in Alltoallw.
  enum class Form { equal, v, w };

  Buffer() = default;
  Buffer(PyObject* spec, bool is_written, size_t blocks = 1, Form form = Form::equal);
  Buffer(nb::object owner, Block block) : owner(std::move(owner)), first_(block), blocks_(1) {}
  // Raw bytes, in equal blocks.
  static Buffer of_bytes(nb::object owner, const void* data, size_t each, size_t blocks = 1);
  static Buffer of_blocks(std::vector<Block> blocks);

  size_t blocks() const { return blocks_; }
  bool is_regular() const { return table_.empty(); }
  Block operator[](size_t index) const {
    if (!table_.empty()) return table_[index];
    return {first_.address + intptr_t(index * first_.count) * first_.type->extent, first_.count,
            first_.type};
  }
  Buffer only(size_t index) const { return {owner, (*this)[index]}; }

  size_t bytes() const;
  // Of all its blocks, if they agree on it.
  const DType* signature() const;
  std::optional<std::byte*> contiguous_start() const;
  std::unique_ptr<TypeMap> type_map() const;

  // Both for one block. The first takes pairs with their holes.
  void pad();
  void split(std::span<const uint64_t> counts);

  void gather(std::byte* to) const;
  void scatter(const std::byte* from, size_t bytes) const;

  nb::object owner;  // it keeps the memory alive

 private:
  struct Fields;

  const Datatype* read_memory(PyObject* object, bool is_written, bool infers_type);
  size_t items_in(size_t bytes, const Datatype& type) const;
  void read_equal(const Fields& fields, const Datatype& type);
  void read_v(const Fields& fields, const Datatype& type);
  void read_w(const Fields& fields);
  void check(const Block& block) const;

  Block first_;  // the others follow it, unless there is a table
  size_t blocks_ = 0;
  std::vector<Block> table_;
  intptr_t address_ = 0;
  size_t room_ = 0;
  bool is_bottom_ = false, is_none_ = false;
};

// Also true for None, as in mpi4py.
bool is_in_place(PyObject* spec);

void bind_buffers(nb::module_& module);

}  // namespace plait::mpi
