"""Case files: their model, reading and selection. No module here loads PyTorch."""
