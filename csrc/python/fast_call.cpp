// A decorator that gives a method of the Communicator its native body. The Python function supplies
// the parameters, their defaults and the docstring, and is called only to raise its TypeError.
#include <Python.h>
#include <structmember.h>

#include "python/arguments.hpp"

namespace plait {
namespace {

struct Body {
  std::string_view name;
  Method* method;
  bool is_collective;
};

constexpr Body kBodies[] = {
    {"all_reduce", all_reduce, true},
    {"reduce", reduce, true},
    {"broadcast", broadcast, true},
    {"all_gather", all_gather, true},
    {"gather", gather, true},
    {"reduce_scatter", reduce_scatter, true},
    {"scatter", scatter, true},
    {"all_to_all", all_to_all, true},
    {"barrier", barrier, true},
    {"scan", scan, true},
    {"exscan", exscan, true},
    {"broadcast_object", broadcast_object, true},
    {"gather_object", gather_object, true},
    {"all_gather_object", all_gather_object, true},
    {"send", send, false},
    {"recv", recv, false},
    {"probe", probe, false},
    {"batch_send_recv", batch_send_recv, false},
    {"send_object", send_object, false},
    {"recv_object", recv_object, false},
};

constexpr size_t kMaxParameters = 8;

struct Parameter {
  PyObject* name;  // interned, as the keywords of most calls are
  Arguments::Field field;
  bool is_required;
};

// The pointers are borrowed from the function, which `attributes` holds as `__wrapped__`.
struct FastCall {
  PyObject_HEAD;
  vectorcallfunc vectorcall;
  PyObject *attributes, *function;
  const Body* body;
  Arguments defaults;
  size_t required, positional, count;
  Parameter parameters[kMaxParameters];
};

// The class whose methods these are, and the place of the engine among its `__slots__`.
PyTypeObject* owner_type = nullptr;
Py_ssize_t engine_offset = 0;

// `arguments` holds the defaults. Only leading parameters have none.
bool find_arguments(const FastCall& self, PyObject* const* given, size_t positional,
                    PyObject* keywords, Arguments& arguments) {
  if (positional > self.positional) return false;
  for (size_t at = 0; at < positional; ++at) arguments.*self.parameters[at].field = given[at];
  size_t required = std::min(positional, self.required);
  const std::span others(self.parameters + positional, self.parameters + self.count);
  for (Py_ssize_t k = 0; keywords && k < PyTuple_GET_SIZE(keywords); ++k) {
    PyObject* const keyword = PyTuple_GET_ITEM(keywords, k);
    auto named = std::ranges::find(others, keyword, &Parameter::name);
    if (named == others.end()) {
      named = std::ranges::find_if(others,
                                   [&](auto& it) { return !PyUnicode_Compare(it.name, keyword); });
    }
    if (named == others.end()) return false;
    arguments.*named->field = given[positional + k];
    required += named->is_required;
  }
  return required == self.required;
}

PyObject* call(PyObject* object, PyObject* const* given, size_t flags, PyObject* keywords) {
  const FastCall& self = *reinterpret_cast<FastCall*>(object);
  const size_t count = PyVectorcall_NARGS(flags);
  if (!count)
    return PyErr_Format(PyExc_TypeError, "%s() needs a Communicator", self.body->name.data());
  return call_method(given[0], self.body->name.data(), self.body->is_collective,
                     [&](Caller& caller) {
                       Arguments arguments = self.defaults;
                       if (!find_arguments(self, given + 1, count - 1, keywords, arguments)) {
                         checked(PyObject_Vectorcall(self.function, given, flags, keywords));
                         throw std::logic_error("Python took arguments that the core did not");
                       }
                       caller.engine.require_running();
                       return self.body->method(caller, arguments);
                     });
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
  fast_call.defaults = {};
  const nb::str method(function.attr("__name__"));
  fast_call.body = std::ranges::find(kBodies, method.c_str(), &Body::name);
  if (fast_call.body == std::end(kBodies)) throw nb::value_error("the core has no such method");
  const nb::object inspect = nb::module_::import_("inspect");
  const nb::list parameters(
      inspect.attr("signature")(function).attr("parameters").attr("values")());
  if (parameters.size() > kMaxParameters) throw nb::value_error("too many parameters");
  for (size_t at = 1; at < parameters.size(); ++at) {  // after `self`
    const nb::handle parameter = parameters[at];
    const nb::object name = parameter.attr("name"), fallback = parameter.attr("default");
    const auto is_it = [&](const auto& field) { return nb::str(field.first).equal(name); };
    const auto field = std::ranges::find_if(kArgumentFields, is_it);
    if (field == std::end(kArgumentFields)) throw nb::value_error("the core has no such parameter");
    const bool is_required = fallback.is(parameter.attr("empty"));
    fast_call.parameters[fast_call.count++] = {name.ptr(), field->second, is_required};
    if (!is_required) fast_call.defaults.*field->second = fallback.ptr();
    fast_call.required += is_required;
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

// Null, with an error set, if it has none.
nb::object engine_of(PyObject* communicator) {
  static const nb::handle engine_type = nb::type<PyEngine>();
  // Communicator derives from the class of these methods.
  if (Py_TYPE(communicator)->tp_base == owner_type ||
      PyObject_TypeCheck(communicator, owner_type)) {
    const nb::handle engine =
        *reinterpret_cast<PyObject**>(reinterpret_cast<char*>(communicator) + engine_offset);
    if (engine.is_valid() && engine.type().is(engine_type)) return nb::borrow(engine);
  }
  PyErr_Format(PyExc_AttributeError, "a %s has no engine", Py_TYPE(communicator)->tp_name);
  return {};
}

// With an error set. Else this rank's next call would pair with the one that its peers are in.
[[gnu::cold]] void use_up_number(const Caller& caller, const char* operation) {
  nb::python_error error;
  try {
    caller.engine.hooks.attr("refuse_after")(caller.communicator, operation, error.value());
    error.restore();
  } catch (nb::python_error& worse) {
    caller.engine.engine->stop("could not count a call that it refused");
    worse.restore();
  }
}

void bind_fast_call(nb::module_& module) {
  const nb::handle type = PyType_FromSpec(&kSpec);
  if (!type.is_valid()) throw nb::python_error();
  module.def("fast_call", [type](nb::callable function) { return decorate(type, function); });
  module.def("set_engine_slot", set_engine_slot);
  module.def("set_item_types", set_item_types);
  module.def("set_support", [](nb::module_ support) { support_module = support.release(); });
}

}  // namespace plait
