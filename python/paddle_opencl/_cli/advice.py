"""What to install for this machine's GPUs. `make test-advice` checks it against Debian's packages."""

import os
import re
from dataclasses import dataclass
from enum import Enum
from pathlib import Path
from typing import Optional

from paddle_opencl._native import Device


class Hardware(Enum):
    INTEL_HD = "Intel HD and UHD, Broadwell to Ice Lake"
    INTEL_XE = "Intel Iris Xe, later UHD and Arc A"
    INTEL_NEW = "Intel Core Ultra, Arc B and later"
    AMD = "AMD"
    NVIDIA = "NVIDIA"
    MALI = "Mali with a mainline kernel"
    MALI_OF_MAKER = "Mali with its maker's kernel"
    ADRENO = "Adreno"
    CPU = "Any CPU"


@dataclass(frozen=True)
class Advice:
    package: str = ""
    rusticl: str = ""  # the driver that RUSTICL_ENABLE must name
    backports: bool = False
    non_free: bool = False
    otherwise: str = ""  # what the release has no package for

    def steps(self, release: str) -> list[str]:
        source = f"-t {release}-backports " * self.backports
        section = "  # from the section non-free" * self.non_free + f"  # from {release}-backports" * self.backports
        steps = [f"sudo apt-get install {source}{self.package}{section}"] if self.package else []
        steps += [f"export RUSTICL_ENABLE={self.rusticl}"] if self.rusticl else []
        return steps + ([f"{'Or install' if steps else 'Install'} {self.otherwise}."] if self.otherwise else [])


MESA = "mesa-opencl-icd"
INTEL_PACKAGES = "Intel's own packages, from https://github.com/intel/compute-runtime/releases"
INTEL_LEGACY_PACKAGES = "Intel's own legacy1 packages, from https://github.com/intel/compute-runtime/releases"
ROCM = "the OpenCL of AMD's ROCm"
# In the words that fit any distribution.
DRIVERS = {
    Hardware.INTEL_HD: INTEL_LEGACY_PACKAGES,
    Hardware.INTEL_XE: INTEL_PACKAGES,
    Hardware.INTEL_NEW: INTEL_PACKAGES,
    Hardware.AMD: f"{ROCM}, or Mesa's Rusticl with RUSTICL_ENABLE=radeonsi",
    Hardware.NVIDIA: "NVIDIA's driver with its OpenCL library",
    Hardware.MALI: "Mesa's Rusticl, with RUSTICL_ENABLE=panfrost",
    Hardware.MALI_OF_MAKER: "the libmali for that GPU and kernel, named in /etc/OpenCL/vendors/mali.icd",
    Hardware.ADRENO: "Rusticl from Mesa 26, with RUSTICL_ENABLE=freedreno",
    Hardware.CPU: "PoCL",
}
IN_EVERY_RELEASE = {
    Hardware.NVIDIA: Advice("nvidia-driver nvidia-opencl-icd", non_free=True),
    Hardware.MALI_OF_MAKER: Advice(otherwise=DRIVERS[Hardware.MALI_OF_MAKER]),
    Hardware.CPU: Advice("pocl-opencl-icd"),
}
RELEASES = {
    "bookworm": IN_EVERY_RELEASE
    | {
        Hardware.INTEL_HD: Advice("intel-opencl-icd"),
        Hardware.INTEL_XE: Advice("intel-opencl-icd"),
        Hardware.INTEL_NEW: Advice(otherwise=INTEL_PACKAGES),
        Hardware.AMD: Advice(otherwise=f"Debian 13, or {ROCM}"),
        Hardware.MALI: Advice(otherwise="Debian 13"),
        Hardware.ADRENO: Advice(otherwise="Debian 13"),
    },
    "trixie": IN_EVERY_RELEASE
    | {
        Hardware.INTEL_HD: Advice(MESA, "iris", otherwise=INTEL_LEGACY_PACKAGES),
        Hardware.INTEL_XE: Advice(MESA, "iris", otherwise=INTEL_PACKAGES),
        Hardware.INTEL_NEW: Advice(MESA, "iris", otherwise=INTEL_PACKAGES),
        Hardware.AMD: Advice(MESA, "radeonsi", otherwise=ROCM),
        Hardware.MALI: Advice(MESA, "panfrost"),
        Hardware.ADRENO: Advice(MESA, "freedreno", backports=True),
    },
    "forky": IN_EVERY_RELEASE
    | {
        Hardware.INTEL_HD: Advice(MESA, "iris", otherwise=INTEL_LEGACY_PACKAGES),
        Hardware.INTEL_XE: Advice("intel-opencl-icd"),
        Hardware.INTEL_NEW: Advice("intel-opencl-icd"),
        Hardware.AMD: Advice(MESA, "radeonsi", otherwise=ROCM),
        Hardware.MALI: Advice(MESA, "panfrost"),
        Hardware.ADRENO: Advice(MESA, "freedreno"),
    },
}
LOADER = "ocl-icd-libopencl1"

# The upper bytes of Intel's PCI device numbers. No driver has those before Broadwell.
INTEL_TOO_OLD = {0x00, 0x01, 0x04, 0x0A, 0x0C, 0x0D, 0x0F, 0x25, 0x27, 0x29, 0x2A, 0x2E, 0xA0}
INTEL_FAMILIES = {
    **dict.fromkeys([0x16, 0x19, 0x1A, 0x22, 0x31, 0x3E, 0x45, 0x4E, 0x59, 0x5A, 0x87, 0x8A, 0x9B], Hardware.INTEL_HD),
    **dict.fromkeys([0x46, 0x49, 0x4C, 0x4F, 0x56, 0x9A, 0xA7], Hardware.INTEL_XE),
}
INTEL, DISPLAY_CLASS = 0x8086, 0x03
PCI_VENDORS = {0x1002: Hardware.AMD, 0x10DE: Hardware.NVIDIA}
KERNEL_DRIVERS = {
    "panfrost": Hardware.MALI,
    "panthor": Hardware.MALI,
    "mali": Hardware.MALI_OF_MAKER,
    "adreno": Hardware.ADRENO,
}
# How OpenCL's drivers name their devices or themselves.
NAMES = {"INTEL": "Intel", "AMD": "AMD|radeonsi", "NVIDIA": "NVIDIA", "MALI": "Mali", "ADRENO": r"Adreno|\bFD\d"}


def gpu_on_pci(device: Path) -> Optional[Hardware]:
    kind, vendor, number = (int((device / name).read_text(), 16) for name in ("class", "vendor", "device"))
    if kind >> 16 != DISPLAY_CLASS:
        return None
    if vendor == INTEL and number >> 8 not in INTEL_TOO_OLD:
        return INTEL_FAMILIES.get(number >> 8, Hardware.INTEL_NEW)
    return PCI_VENDORS.get(vendor)


def gpus(root: Path) -> list[Hardware]:
    on_pci = map(gpu_on_pci, sorted(root.glob("sys/bus/pci/devices/*")))
    on_chip = (KERNEL_DRIVERS.get(each.resolve().name) for each in root.glob("sys/bus/platform/devices/*/driver"))
    return [each for each in dict.fromkeys([*on_pci, *on_chip]) if each]


def system(root: Path) -> dict[str, str]:
    lines = "".join(each.read_text() for each in root.glob("etc/os-release"))
    return dict(re.findall(r"""^(\w+)=["']?(.*?)["']?$""", lines, re.MULTILINE))


def advice(found: list[Device], root: Path = Path("/"), lacks_loader: bool = False) -> list[str]:
    """For each GPU that is not among OpenCL's devices. If there are neither, for the CPU."""
    names = " ".join(f"{device.name} {device.platform}" for device in found if "GPU" in device.kind)
    missing = [gpu for gpu in gpus(root) if not re.search(NAMES[gpu.name.split("_")[0]], names)]
    if found and not missing:
        return []
    facts = system(root)
    has_apt = "debian" in f"{facts.get('ID')} {facts.get('ID_LIKE')}" or "ubuntu" in facts.get("ID_LIKE", "")
    release = facts.get("VERSION_CODENAME", "")
    lines = []
    if lacks_loader:
        lines += [
            "OpenCL's library is missing:",
            f"  sudo apt-get install {LOADER}" if has_apt else "  Install ocl-icd.",
        ]
    for hardware in missing or [Hardware.CPU]:
        lines.append(f"To use this machine's GPU ({hardware.value}):" if missing else "To run on the CPU:")
        chosen = RELEASES.get(release, RELEASES["forky"])[hardware] if has_apt else Advice(otherwise=DRIVERS[hardware])
        lines += [f"  {step}" for step in chosen.steps(release)]
    if has_apt and release not in RELEASES:
        lines.append(f"Those are the packages of Debian testing. {facts.get('PRETTY_NAME')} may have others.")
    return lines + (access_advice(root) if missing else [])


def access_advice(root: Path) -> list[str]:
    nodes = [each for name in ("dri/renderD*", "kfd", "mali*", "nvidia[0-9]*") for each in root.glob(f"dev/{name}")]
    if not nodes:
        return ["/dev has no GPU. A container needs `--device /dev/dri`, or for NVIDIA `--gpus all`."]
    if closed := [each for each in nodes if not os.access(each, os.R_OK | os.W_OK)]:
        return [f"You may not use {closed[0]}. Run `sudo usermod -aG render,video $USER`, and log in again."]
    return []
