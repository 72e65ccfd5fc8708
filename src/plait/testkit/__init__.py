"""The operator test kit: one case file, run on several backends and compared.

The command's own process loads neither PyTorch nor a plugin. Both live only in workers, where a
crash or a hang costs one case.
"""
