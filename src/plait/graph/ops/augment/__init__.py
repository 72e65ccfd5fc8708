"""Random image operators, with the parameters and distributions of torchvision."""
