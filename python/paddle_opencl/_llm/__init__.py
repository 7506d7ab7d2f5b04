"""The decoder behind `paddle_opencl.llm` and the adapters of `generate()`."""
