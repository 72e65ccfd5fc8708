"""From a checked call to the proved and bound plan that the engine runs."""
