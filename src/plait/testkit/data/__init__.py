"""The making of a case's input tensors and values."""
