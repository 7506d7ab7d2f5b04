"""The commands of `python -m paddle_opencl`, and what they share."""
