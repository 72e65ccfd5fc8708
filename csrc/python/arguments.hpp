// The arguments of one call of the Communicator, as its caller gave them.
#pragma once

#include <array>
#include <string_view>

#include "python/arrays.hpp"

namespace plait {

// The objects are borrowed. An operation leaves at None those that it does not have.
struct Arguments {
  using Field = PyObject* Arguments::*;

  PyObject* operation = Py_None;  // its name
  PyObject *x = Py_None, *out = Py_None, *op = Py_None, *root = Py_None, *algorithm = Py_None;
  PyObject *peer = Py_None, *tag = Py_None;
};

// Each field under the name of the parameter that fills it.
constexpr std::array<std::pair<const char*, Arguments::Field>, 9> kArgumentFields{{
    {"operation", &Arguments::operation},
    {"x", &Arguments::x},
    {"items", &Arguments::x},
    {"out", &Arguments::out},
    {"op", &Arguments::op},
    {"root", &Arguments::root},
    {"algorithm", &Arguments::algorithm},
    {"peer", &Arguments::peer},
    {"tag", &Arguments::tag},
}};

// The Python class Arguments, which keeps those of a collective alive.
struct OwnedArguments : Arguments {
  OwnedArguments(nb::handle operation, nb::handle x, nb::handle out, nb::handle op, nb::handle root,
                 nb::handle algorithm)
      : Arguments{operation.ptr(), x.ptr(), out.ptr(), op.ptr(), root.ptr(), algorithm.ptr()},
        owned{nb::borrow(operation), nb::borrow(x),    nb::borrow(out),
              nb::borrow(op),        nb::borrow(root), nb::borrow(algorithm)} {}

  std::array<nb::object, 6> owned;
};

}  // namespace plait
