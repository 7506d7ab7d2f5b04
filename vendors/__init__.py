"""Shows what GPU vendors' compilers make of the kernels, without a GPU. See docs/vendors.md."""
