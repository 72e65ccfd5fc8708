// A message whose arguments have been read.
#pragma once

#include "python/work.hpp"

namespace plait {

// Empty if the peer is None, with which a message does nothing. `item` is its place in a batch.
std::optional<Transfer> read_address(const Caller& caller, Transfer::Kind kind, PyObject* peer,
                                     PyObject* tag, ptrdiff_t item = -1);

// Makes it a part of the operation, which must have room for it.
void add_transfer(Caller& caller, Operation& operation, Transfer transfer);

// Returns whether it has found a message.
bool run_probe(Caller& caller, Operation& operation, bool blocks);

}  // namespace plait
