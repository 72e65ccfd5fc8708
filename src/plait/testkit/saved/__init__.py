"""What earlier runs saved, ours or ATK's. `folders` and `timings` need no PyTorch."""
