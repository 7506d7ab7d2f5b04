"""Python runs this when it starts, by paddle_opencl.pth. PaddleFormers' command line and the processes that it launches
cannot import paddle_opencl themselves, so importing PaddleFormers does."""

import sys


class Watcher:
    """A finder of modules that finds none."""

    @staticmethod
    def find_spec(name: str, *_: object) -> None:
        if name == "paddleformers":
            __import__("paddle_opencl")


sys.meta_path.insert(0, Watcher)
