"""What `to_static`, eager layers and `generate()` fuse. Remove a name before a function first runs to turn that off."""

fusions: set[str] = {"attention", "batch_norm", "elementwise", "generate", "linear"}
