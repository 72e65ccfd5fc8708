"""Image operators, with the conventions of torchvision on Pillow images."""
