// What Python needs to open connections: the class TlsSession, and the loading of libraries.
#include <nanobind/nanobind.h>
#include <nanobind/stl/string.h>

#include "core/transport/fabric.hpp"
#include "core/transport/striping_policy.hpp"
#include "core/transport/tls.hpp"

namespace plait {

namespace nb = nanobind;

namespace {

Piece piece_of(const nb::bytes& bytes) {
  return {static_cast<const std::byte*>(bytes.data()), bytes.size()};
}

void make_tls_session(TlsSession* self, nb::bytes key, bool is_server, const char* suites) {
  TlsSession::Key copy;
  if (key.size() != copy.size()) throw nb::value_error("a key has 32 bytes");
  std::memcpy(copy.data(), key.data(), copy.size());
  new (self) TlsSession(copy, is_server, suites);
}

}  // namespace

void bind_network(nb::module_& module) {
  module.attr("MAX_LANES") = kMaxLanes;
  module.def("load_openssl", load_openssl);
  module.def("load_libfabric", load_libfabric);
  nb::exception<TlsError>(module, "TlsError", PyExc_OSError);
  nb::exception<FabricError>(module, "FabricError", PyExc_RuntimeError);

  nb::class_<TlsSession>(module, "TlsSession")
      .def("__init__", make_tls_session)
      .def_prop_ro("missing_bytes", &TlsSession::missing_bytes)
      .def("handshake", &TlsSession::handshake)
      .def("feed", [](TlsSession& self, nb::bytes data) { self.incoming.append(piece_of(data)); })
      .def("encrypt",
           [](TlsSession& self, nb::bytes data) {
             const Piece piece = piece_of(data);
             self.encrypt({&piece, 1}, piece.size());
           })
      .def("decrypt",
           [](TlsSession& self, size_t most) {
             std::array<std::byte, TlsSession::kRecordBytes> plaintext;
             const auto room = std::span(plaintext).first(std::min(most, plaintext.size()));
             return nb::bytes(room.data(), self.decrypt(room));
           })
      .def("take_outgoing", [](TlsSession& self) {
        const Piece records = self.outgoing.contents();
        nb::bytes taken(records.data(), records.size());
        self.outgoing.drop(records.size());
        return taken;
      });
}

}  // namespace plait
