"""`nvidia_front_end.py LIBRARY OPTIONS`: compiles program.cl to program.ptx, with the front end of NVIDIA's driver."""

import sys
from ctypes import CDLL, byref, c_char_p, c_size_t
from pathlib import Path

if __name__ == "__main__":
    library, options = sys.argv[1:]
    source, log, ptx = Path("program.cl").read_bytes(), c_char_p(), c_char_p()
    arguments = byref(c_char_p(source)), 1, byref(c_size_t(len(source))), options.encode(), byref(log), byref(ptx)
    if CDLL(library).NvCliCompileProgram(*arguments) != 0:
        sys.exit((log.value or b"").decode())
    Path("program.ptx").write_bytes(ptx.value or b"")
