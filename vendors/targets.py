"""The GPUs, as their drivers describe them. Rusticl's figures are what it reports on radeonsi's shim, but for the size
of sub-groups. The others come from specifications, and were not read from a card."""

from dataclasses import dataclass, field, replace

from vendors.compilers import Compiler, Freedreno, Intel, Nvidia, Radeonsi, Rocm

KiB, GiB = 1 << 10, 1 << 30


@dataclass(frozen=True)
class Vendor:
    id: int
    platform: str
    extensions: str = ""


INTEL = Vendor(
    0x8086,
    "Intel(R) OpenCL Graphics",
    "cl_intel_device_attribute_query cl_intel_required_subgroup_size cl_intel_subgroups cl_khr_fp16 "
    "cl_khr_integer_dot_product",
)
AMD = Vendor(0x1002, "AMD Accelerated Parallel Processing", "cl_amd_device_attribute_query cl_khr_fp16")
AMD_ON_MESA = Vendor(0x1002, "rusticl", "cl_khr_fp16 cl_khr_subgroup_shuffle")
QUALCOMM_ON_MESA = Vendor(0x5143, "rusticl", "cl_khr_fp16 cl_khr_subgroup_shuffle")
NVIDIA = Vendor(0x10DE, "NVIDIA CUDA", "cl_nv_device_attribute_query")

EUS_PER_SUB_SLICE_INTEL = 0x4254
COMPUTE_CAPABILITY_MAJOR_NV, COMPUTE_CAPABILITY_MINOR_NV, WARP_SIZE_NV = 0x4000, 0x4001, 0x4003
WAVEFRONT_WIDTH_AMD, GFXIP_MAJOR_AMD, GFXIP_MINOR_AMD = 0x4043, 0x404A, 0x404B


@dataclass(frozen=True)
class Target:
    device: str
    vendor: Vendor
    compiler: Compiler
    compute_units: int
    work_group: int
    local_memory: int
    memory: int
    buffer: int
    float64: bool = False
    exact_division: bool = False
    integrated: bool = False
    sub_group: int = 32  # the least
    matrix_units: bool = False
    has_dots: bool = True  # an instruction for the products of four bytes
    slow_addresses: bool = False  # its compiler gives loads 64-bit addresses, and it has no 64-bit addition
    attributes: dict[int, int] = field(default_factory=dict)  # of the vendor's extension, each a cl_uint


TARGETS = {
    "uhd-620": Target(
        "Intel(R) UHD Graphics 620", INTEL, Intel("intel-12", "kbl", units_per_core=8, threads=7),
        compute_units=24, work_group=256, local_memory=64 * KiB, memory=6 * GiB, buffer=3 * GiB,
        float64=True, exact_division=True, integrated=True, sub_group=8, has_dots=False,
        attributes={EUS_PER_SUB_SLICE_INTEL: 8},
    ),
    "iris-xe": Target(
        "Intel(R) Iris(R) Xe Graphics", INTEL, Intel("intel-unstable", "tgllp", units_per_core=16, threads=7),
        compute_units=96, work_group=512, local_memory=64 * KiB, memory=12 * GiB, buffer=4 * GiB - 8 * KiB,
        integrated=True, sub_group=8, attributes={EUS_PER_SUB_SLICE_INTEL: 16},
    ),
    "core-ultra": Target(
        "Intel(R) Arc(TM) Graphics", INTEL, Intel("intel-unstable", "mtl-h", units_per_core=16, threads=8),
        compute_units=128, work_group=1024, local_memory=64 * KiB, memory=14 * GiB, buffer=4 * GiB - 8 * KiB,
        float64=True, exact_division=True, integrated=True, sub_group=8, slow_addresses=True,
        attributes={EUS_PER_SUB_SLICE_INTEL: 16},
    ),
    "arc-a": Target(
        "Intel(R) Arc(TM) A770 Graphics", INTEL, Intel("intel-unstable", "dg2", units_per_core=16, threads=8),
        compute_units=512, work_group=1024, local_memory=64 * KiB, memory=15 * GiB, buffer=4 * GiB - 8 * KiB,
        exact_division=True, sub_group=8, matrix_units=True, attributes={EUS_PER_SUB_SLICE_INTEL: 16},
    ),
    "arc-b": Target(
        "Intel(R) Arc(TM) B580 Graphics", INTEL, Intel("intel-unstable", "bmg", units_per_core=8, threads=8),
        compute_units=160, work_group=1024, local_memory=128 * KiB, memory=11 * GiB, buffer=11 * GiB,
        float64=True, exact_division=True, sub_group=16, matrix_units=True, attributes={EUS_PER_SUB_SLICE_INTEL: 8},
    ),
    "rdna2": Target(
        "gfx1030", AMD, Rocm("rocm", "gfx1030"),
        compute_units=36, work_group=256, local_memory=64 * KiB, memory=16 * GiB, buffer=16 * GiB * 85 // 100,
        float64=True, exact_division=True,
        attributes={WAVEFRONT_WIDTH_AMD: 32, GFXIP_MAJOR_AMD: 10, GFXIP_MINOR_AMD: 3},
    ),
    "rdna3": Target(
        "gfx1100", AMD, Rocm("rocm", "gfx1100"),
        compute_units=48, work_group=256, local_memory=64 * KiB, memory=24 * GiB, buffer=24 * GiB * 85 // 100,
        float64=True, exact_division=True, matrix_units=True, attributes={WAVEFRONT_WIDTH_AMD: 32, GFXIP_MAJOR_AMD: 11},
    ),
    "rdna4": Target(
        "gfx1201", AMD, Rocm("rocm", "gfx1201"),
        compute_units=32, work_group=256, local_memory=64 * KiB, memory=16 * GiB, buffer=16 * GiB * 85 // 100,
        float64=True, exact_division=True, matrix_units=True, attributes={WAVEFRONT_WIDTH_AMD: 32, GFXIP_MAJOR_AMD: 12},
    ),
    "rdna3-rusticl": Target(
        "AMD Radeon Graphics (radeonsi, navi31, ACO)", AMD_ON_MESA, Radeonsi("mesa-unstable", "navi31"),
        compute_units=96, work_group=1024, local_memory=64 * KiB, memory=24 * GiB, buffer=2 * GiB - 1,
    ),
    "renoir-rusticl-13": Target(
        "AMD Radeon Graphics (radeonsi, renoir, ACO)", AMD_ON_MESA, Radeonsi("mesa-13", "renoir"),
        compute_units=7, work_group=1024, local_memory=64 * KiB, memory=GiB // 4, buffer=GiB,
    ),
    "adreno": Target(
        "FD660", QUALCOMM_ON_MESA, Freedreno("mesa-unstable", "660"),
        compute_units=3, work_group=2048, local_memory=32 * KiB, memory=12 * GiB, buffer=2 * GiB - 1,
        integrated=True,
    ),
    "sm86": Target(
        "NVIDIA GeForce RTX 3060", NVIDIA, Nvidia("nvidia", "sm_86", warps=12, core_memory=100 * KiB),
        compute_units=28, work_group=1024, local_memory=48 * KiB, memory=12 * GiB, buffer=3 * GiB,
        float64=True, exact_division=True, matrix_units=True,
        attributes={COMPUTE_CAPABILITY_MAJOR_NV: 8, COMPUTE_CAPABILITY_MINOR_NV: 6, WARP_SIZE_NV: 32},
    ),
    "sm90": Target(
        "NVIDIA H100 80GB HBM3", NVIDIA, Nvidia("nvidia", "sm_90", warps=16, core_memory=228 * KiB),
        compute_units=132, work_group=1024, local_memory=48 * KiB, memory=79 * GiB, buffer=79 * GiB // 4,
        float64=True, exact_division=True, matrix_units=True,
        attributes={COMPUTE_CAPABILITY_MAJOR_NV: 9, COMPUTE_CAPABILITY_MINOR_NV: 0, WARP_SIZE_NV: 32},
    ),
}  # fmt: skip
# The same GPUs under the drivers of Debian 12 and 13.
for name, driver in ("iris-xe", "intel-12"), ("arc-a", "intel-12"), ("rdna3-rusticl", "mesa-13"):
    TARGETS[f"{name}-{driver[-2:]}"] = replace(TARGETS[name], compiler=replace(TARGETS[name].compiler, driver=driver))
