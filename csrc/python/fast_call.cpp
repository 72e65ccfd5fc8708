// A decorator for the Communicator's operations. A blocking call that the engine remembers goes
// straight to it, since entering a Python function would take as long as the exchange itself.
// Every other call, right or wrong, goes to the function.
#include <Python.h>
#include <structmember.h>

#include "python/py_engine.hpp"

namespace plait {
namespace {

enum class Kind { collective, send, receive, batch };
constexpr size_t kMaxParameters = 8;

struct Parameter {
  PyObject* name;          // interned, as the keywords of a call are
  PyObject* fallback;      // its default, if it has one
  Arguments::Field field;  // null if it must be left at its default
};

// The pointers are borrowed from the function, which `attributes` holds as `__wrapped__`.
struct FastCall {
  PyObject_HEAD;
  vectorcallfunc vectorcall;
  PyObject *attributes, *function;
  Arguments defaults;
  Kind kind;
  size_t required, positional, count;
  Parameter parameters[kMaxParameters];
};

// The class whose operations these are, and the place of the engine among its `__slots__`.
PyTypeObject* owner_type = nullptr;
Py_ssize_t engine_offset = 0;

bool assign(const Parameter& parameter, PyObject* value, Arguments& arguments) {
  if (!parameter.field) return value == parameter.fallback;
  arguments.*parameter.field = value;
  return true;
}

// `arguments` holds the defaults. Only leading parameters have none.
bool find_arguments(const FastCall& fast_call, PyObject* const* given, size_t positional,
                    PyObject* keywords, Arguments& arguments) {
  if (positional > fast_call.positional) return false;
  for (size_t at = 0; at < positional; ++at) {
    if (!assign(fast_call.parameters[at], given[at], arguments)) return false;
  }
  size_t required = std::min(positional, fast_call.required);
  const std::span others(fast_call.parameters + positional, fast_call.parameters + fast_call.count);
  for (Py_ssize_t k = 0; keywords && k < PyTuple_GET_SIZE(keywords); ++k) {
    const auto named = std::ranges::find(others, PyTuple_GET_ITEM(keywords, k), &Parameter::name);
    if (named == others.end() || !assign(*named, given[positional + k], arguments)) return false;
    required += !named->fallback;
  }
  return required == fast_call.required;
}

nb::object repeat(Kind kind, nb::handle engine, const Arguments& arguments) {
  PyEngine& py_engine = *nb::inst_ptr<PyEngine>(engine);
  if (kind == Kind::collective) return py_engine.repeat(engine, arguments, false);
  if (kind == Kind::batch) return py_engine.batch(arguments.x);
  return py_engine.message(kind == Kind::send, arguments.x, arguments.peer, arguments.tag);
}

PyObject* call(PyObject* self, PyObject* const* given, size_t flags, PyObject* keywords) {
  const FastCall& fast_call = *reinterpret_cast<FastCall*>(self);
  const size_t count = PyVectorcall_NARGS(flags);
  Arguments arguments = fast_call.defaults;
  if (count && owner_type && PyObject_TypeCheck(given[0], owner_type) &&
      find_arguments(fast_call, given + 1, count - 1, keywords, arguments)) {
    char* slot = reinterpret_cast<char*>(given[0]) + engine_offset;
    const nb::object engine = nb::borrow(*reinterpret_cast<PyObject**>(slot));
    static const nb::handle engine_type = nb::type<PyEngine>();
    if (engine.is_valid() && engine.type().is(engine_type)) {
      try {
        nb::object result = repeat(fast_call.kind, engine, arguments);
        if (!result.is(Py_NotImplemented)) return result.release().ptr();
      } catch (nb::python_error& error) {
        error.restore();
        return nullptr;
      } catch (const std::exception& error) {
        return PyErr_Format(PyExc_RuntimeError, "%s", error.what());
      }
    }
  }
  return PyObject_Vectorcall(fast_call.function, given, flags, keywords);
}

PyObject* bind(PyObject* self, PyObject* instance, PyObject*) {
  return instance ? PyMethod_New(self, instance) : Py_NewRef(self);
}

void destroy(PyObject* self) {
  PyTypeObject* type = Py_TYPE(self);
  Py_XDECREF(reinterpret_cast<FastCall*>(self)->attributes);
  type->tp_free(self);
  Py_DECREF(type);
}

PyMemberDef kMembers[] = {
    {"__vectorcalloffset__", T_PYSSIZET, offsetof(FastCall, vectorcall), READONLY, nullptr},
    {"__dictoffset__", T_PYSSIZET, offsetof(FastCall, attributes), READONLY, nullptr},
    {}};
PyGetSetDef kProperties[] = {{"__dict__", PyObject_GenericGetDict}, {}};
PyType_Slot kSlots[] = {{Py_tp_call, reinterpret_cast<void*>(PyVectorcall_Call)},
                        {Py_tp_descr_get, reinterpret_cast<void*>(bind)},
                        {Py_tp_dealloc, reinterpret_cast<void*>(destroy)},
                        {Py_tp_members, kMembers},
                        {Py_tp_getset, kProperties},
                        {}};
PyType_Spec kSpec = {"plait._core.FastCall", sizeof(FastCall), 0,
                     Py_TPFLAGS_HAVE_VECTORCALL | Py_TPFLAGS_METHOD_DESCRIPTOR |
                         Py_TPFLAGS_IMMUTABLETYPE | Py_TPFLAGS_DISALLOW_INSTANTIATION,
                     kSlots};

nb::object decorate(nb::handle type, nb::callable function) {
  nb::object object =
      nb::steal(PyType_GenericAlloc(reinterpret_cast<PyTypeObject*>(type.ptr()), 0));
  if (!object.is_valid()) throw nb::python_error();
  FastCall& fast_call = *reinterpret_cast<FastCall*>(object.ptr());
  fast_call.vectorcall = call;
  fast_call.function = function.ptr();
  fast_call.defaults = {.operation = function.attr("__name__").ptr()};
  const std::string_view operation = PyUnicode_AsUTF8(fast_call.defaults.operation);
  fast_call.kind = operation == "send"              ? Kind::send
                   : operation == "recv"            ? Kind::receive
                   : operation == "batch_send_recv" ? Kind::batch
                                                    : Kind::collective;
  const nb::object inspect = nb::module_::import_("inspect");
  const nb::list parameters(
      inspect.attr("signature")(function).attr("parameters").attr("values")());
  if (parameters.size() > kMaxParameters) throw nb::value_error("too many parameters");
  for (size_t at = 1; at < parameters.size(); ++at) {  // after `self`
    const nb::handle parameter = parameters[at];
    const nb::object name = parameter.attr("name"), fallback = parameter.attr("default");
    const auto is_it = [&](const auto& field) { return nb::str(field.first).equal(name); };
    const auto field = std::ranges::find_if(kArgumentFields, is_it);
    const Parameter& added = fast_call.parameters[fast_call.count++] = {
        name.ptr(), fallback.is(parameter.attr("empty")) ? nullptr : fallback.ptr(),
        field == kArgumentFields.end() ? nullptr : field->second};
    assign(added, added.fallback, fast_call.defaults);
    fast_call.required += !added.fallback;
    fast_call.positional += !nb::object(parameter.attr("kind")).is(parameter.attr("KEYWORD_ONLY"));
  }
  return nb::module_::import_("functools").attr("update_wrapper")(object, function);
}

void set_engine_slot(nb::handle slot) {
  if (!Py_IS_TYPE(slot.ptr(), &PyMemberDescr_Type)) throw nb::type_error("expected a slot");
  const auto* member = reinterpret_cast<PyMemberDescrObject*>(slot.inc_ref().ptr());
  owner_type = PyDescr_TYPE(member);
  engine_offset = member->d_member->offset;
}

}  // namespace

void bind_fast_call(nb::module_& module) {
  const nb::handle type = PyType_FromSpec(&kSpec);
  if (!type.is_valid()) throw nb::python_error();
  module.def("fast_call", [type](nb::callable function) { return decorate(type, function); });
  module.def("set_engine_slot", set_engine_slot);
}

}  // namespace plait
