"""Why an installed OpenCL driver offers no device."""

import ctypes
import os
from pathlib import Path


def driver_libraries() -> list[str]:
    """As the ICD loader finds them."""
    vendors = Path(os.environ.get("OCL_ICD_VENDORS") or "/etc/OpenCL/vendors")
    if not vendors.is_dir() and vendors.suffix != ".icd":
        return [str(vendors)]
    files = sorted(vendors.glob("*.icd")) if vendors.is_dir() else [vendors]
    return [file.read_text(errors="replace").strip() for file in files if os.access(file, os.R_OK)]


def driver_problems() -> list[str]:
    problems = []
    for library in driver_libraries():
        try:
            ctypes.CDLL(library)
        except OSError as error:
            problems.append(f"The driver {library} cannot be loaded: {error}")
            if "tbb" in str(error):
                own = [file for folder in Path(library).resolve().parents for file in folder.glob("libtbb.so.12")]
                remedy = f"LD_PRELOAD={own[0] if own else 'the path of its own libtbb.so.12'}"
                problems.append(
                    f"    Paddle has loaded an older TBB than this driver needs. Start Python with {remedy}"
                )
    return problems
