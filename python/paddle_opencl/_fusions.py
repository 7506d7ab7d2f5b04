"""What `to_static` and eager layers fuse. Remove a name before a function first runs to turn that off."""

fusions: set[str] = {"attention", "batch_norm", "elementwise", "linear"}
