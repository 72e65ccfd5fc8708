"""From a call's arguments to the arrays that the engine takes, or to an ArgumentError."""
