"""The code that runs inside a worker process, the only place where PyTorch is loaded."""
