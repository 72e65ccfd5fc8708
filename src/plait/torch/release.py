"""What differs between the releases of PyTorch."""

import torch

OLDEST = "2.8"

# From 2.14 a `Backend` may be written in Python, so that calls can pass through the dispatcher.
HAS_PYTHON_BACKENDS = torch.__version__ >= "2.14.0.dev0"

if torch.__version__ < f"{OLDEST}.0.dev0":
    raise ImportError(f"the plait backend needs PyTorch {OLDEST} or later, not {torch.__version__}")
