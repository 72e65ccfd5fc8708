// Pickles an object, and leaves its large buffers where they lie.
#pragma once

#include "core/p2p/matcher.hpp"
#include "python/support.hpp"

namespace plait {

// The large buffers of the object that this thread is pickling.
inline thread_local nb::object* large_buffers = nullptr;

// Pickle's `buffer_callback`: true for a buffer that is to go inside.
inline PyObject* sort_buffer(PyObject*, PyObject* buffer) {
  const Py_buffer* view = PyPickleBuffer_GetBuffer(buffer);
  if (!view) return nullptr;
  if (size_t(view->len) <= Matcher::kEagerBytes) Py_RETURN_TRUE;
  if (!large_buffers->is_valid()) *large_buffers = nb::steal(PyList_New(0));
  if (!large_buffers->is_valid() || PyList_Append(large_buffers->ptr(), buffer) < 0) return nullptr;
  Py_RETURN_FALSE;
}

// Null, with an error set, if it fails. `buffers` becomes a list if there are any.
inline nb::object dump_around_buffers(PyObject* object, nb::object& buffers) {
  static PyMethodDef definition{"sort_buffer", sort_buffer, METH_O, nullptr};
  static PyObject *const callback = PyCFunction_New(&definition, nullptr),
                         *const protocol = PyLong_FromLong(5),
                         *const keywords =
                             Py_BuildValue("(N)", PyUnicode_InternFromString("buffer_callback")),
                         *const dumps = support("dumps").release().ptr();
  nb::object* const outer = std::exchange(large_buffers, &buffers);
  PyObject* const arguments[] = {object, protocol, callback};
  nb::object stream = nb::steal(PyObject_Vectorcall(dumps, arguments, 2, keywords));
  large_buffers = outer;
  return stream;
}

// A pickle starts with an opcode, and a message in pieces with a zero.
inline bool is_in_pieces(const std::byte* data, size_t bytes) {
  return bytes && data[0] == std::byte{0};
}

}  // namespace plait
