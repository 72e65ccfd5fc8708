"""The loading of plugins, their registries, and the `atk.*` modules that they import."""
