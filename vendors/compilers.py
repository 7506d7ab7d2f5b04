"""Runs each vendor's compiler on a program of one kernel, and reads what it made."""

import json
import re
import subprocess
import sys
import sysconfig
import threading
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Optional

from vendors import assembly
from vendors.loops import Counts, main_loop

HERE = Path(__file__).resolve().parent
FOLDER = HERE.parent / "build" / "vendors"
SYMBOL_TABLE = "Intel_Symbol_Table_Void_Program"
LIBRARIES = "usr/lib/x86_64-linux-gnu"


class BuildError(Exception):
    pass


@dataclass(frozen=True)
class Program:
    source: str
    options: str = "-cl-std=CL1.2 -w"

    @property
    def group(self) -> int:
        """The size of work-group that prelude.cl requires."""
        return number("define GROUP #", self.source, 256)


@dataclass(frozen=True)
class Report:
    width: int  # work-items in a hardware thread
    registers: int
    spills: int  # bytes for a work-item, but on Intel for a hardware thread, like the next
    scratch: int  # on Intel without the spills
    local_memory: int
    occupancy: int  # hardware threads that a SIMD unit holds
    work_group: int  # the largest that the kernel can have
    loop: Counts


def run(*command: object, folder: Path, **environment: object) -> str:
    done = subprocess.run(
        list(map(str, command)),
        cwd=folder,
        env={name: str(value) for name, value in environment.items()},
        text=True,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )
    if done.returncode != 0:
        raise BuildError(done.stdout)
    return done.stdout


def number(pattern: str, text: str, default: Optional[int] = None) -> int:
    """The last match. A figure that has no default must be there, or a change of format would pass for a zero."""
    if found := re.findall(pattern.replace("#", r"(\d+)"), text):
        return int(found[-1])
    if default is None:
        raise BuildError(f"The compiler's output has no '{pattern}'")
    return default


def require_one(kernels: int) -> None:
    if kernels != 1:
        raise BuildError(f"A program must have one kernel, but this has {kernels}")


def round_up(value: int, step: int) -> int:
    return -(-value // step) * step


def threads_that_fit(group: int, width: int, local_memory: int, core_memory: int) -> int:
    """The hardware threads for whose work-groups a core has local memory."""
    return core_memory // max(local_memory, 1) * -(-group // width)


class Compiler(ABC):
    toolchain: ClassVar[str]

    @property
    def root(self) -> Path:
        return FOLDER / self.toolchain

    def install(self) -> None:
        subprocess.run([HERE / "install", FOLDER, self.toolchain, sys.executable], check=True)

    def version(self) -> str:
        return (self.root / "versions").read_text()

    def own_loader(self) -> list[str]:
        """Starts a command that needs Debian unstable's C library."""
        libraries = self.root / LIBRARIES
        path = f"{libraries}:/{LIBRARIES}:{sysconfig.get_config_var('LIBDIR')}"
        return [str(libraries / "ld-linux-x86-64.so.2"), "--library-path", path]

    def clang(self, program: Program, folder: Path, *options: object) -> str:
        (folder / "program.cl").write_text(program.source)
        command = [self.root / "usr/bin/clang-19", "-O3", "-S", *program.options.split(), *options, "program.cl"]
        run(*command, "-o", "program.s", folder=folder, LD_LIBRARY_PATH=self.root / LIBRARIES)
        return (folder / "program.s").read_text()

    @abstractmethod
    def compile(self, program: Program, folder: Path) -> tuple[Report, str]:
        """Also returns the assembly. The folder is empty, and for temporary files."""


@dataclass(frozen=True)
class Intel(Compiler):
    toolchain = "intel"
    device: str
    units_per_core: int

    def compile(self, program: Program, folder: Path) -> tuple[Report, str]:
        (folder / "program.cl").write_text(program.source)
        ocloc = next(self.root.glob("usr/bin/ocloc*"))
        command = [ocloc, "compile", "-file", "program.cl", "-device", self.device, "-options", program.options]
        run(*self.own_loader(), *command, folder=folder, IGC_ShaderDumpEnable=1, IGC_DumpToCustomDir=folder)
        facts = "".join(path.read_text() for path in folder.glob("*.zeinfo"))
        # A program with tables of constants also gets an empty kernel.
        facts = re.sub(rf"^  - name: +{SYMBOL_TABLE}\n(   .*\n)*", "", facts, flags=re.MULTILINE)
        require_one(facts.count("execution_env:"))
        width, local_memory = number(r"simd_size: +#", facts), number(r"slm_size: +#", facts, 0)
        spills = number(r"spill_size: +#", facts, 0)
        # A kernel that spills is compiled again in other ways, and the best is kept.
        tries = [path.read_text() for path in sorted(folder.glob(f"*_simd{width}_*.asm"))]
        tries = [each for each in tries if f".kernel {SYMBOL_TABLE}" not in each]
        text = min(reversed(tries), key=lambda each: abs(number(r"//\.spill size #", each, 0) - spills))
        threads = number(r"eu_thread_count: +#", facts)
        group = number(r"required_work_group_size: \[ #", facts, width)
        return Report(
            width=width,
            registers=number(r"grf_count: +#", facts),
            spills=spills,
            scratch=number(r"private_size: +#", facts, 0),
            local_memory=local_memory,
            occupancy=min(threads, threads_that_fit(group, width, local_memory, 128 << 10) // self.units_per_core),
            work_group=width * threads * self.units_per_core,
            loop=main_loop(assembly.intel_blocks(text)),
        ), text


@dataclass(frozen=True)
class Rocm(Compiler):
    toolchain = "rocm"
    device: str

    def compile(self, program: Program, folder: Path) -> tuple[Report, str]:
        libraries = f"--rocm-device-lib-path={self.root}/libraries/lib/amdgcn/bitcode"
        text = self.clang(program, folder, "--target=amdgcn-amd-amdhsa", f"-mcpu={self.device}", libraries)
        require_one(text.count(".vgpr_count:"))
        return Report(
            width=number(r"\.wavefront_size: +#", text),
            registers=number(r"\.vgpr_count: +#", text),
            spills=4 * number(r"\.vgpr_spill_count: +#", text),
            scratch=number(r"\.private_segment_fixed_size: +#", text),
            local_memory=number(r"\.group_segment_fixed_size: +#", text),
            occupancy=number(r"; Occupancy: #", text),
            work_group=number(r"\.max_flat_workgroup_size: +#", text),
            loop=main_loop(assembly.ROCM.blocks(text.partition(".amdgpu_metadata")[0])),
        ), text


@dataclass(frozen=True)
class Nvidia(Compiler):
    toolchain = "nvidia"
    device: str

    def compile(self, program: Program, folder: Path) -> tuple[Report, str]:
        inner = ["-target-feature", "+ptx80", "-mlink-builtin-bitcode", self.root / "usr/lib/clc/nvptx64--nvidiacl.bc"]
        options = ["--target=nvptx64-nvidia-nvcl", f"-march={self.device}", "-nogpulib", "-Dasm=__asm__"]
        # libclc lacks this function here. One read of a driver's register stands in for it.
        options.append('-Dget_global_offset(axis)=({ uint at; asm("mov.b32 %0, %%envreg3;" : "=r"(at)); (size_t)at; })')
        self.clang(program, folder, *options, *(f"-Xclang={option}" for option in inner))
        ptxas, nvdisasm = (next(self.root.glob(f"cuda/nvidia/*/bin/{name}")) for name in ("ptxas", "nvdisasm"))
        facts = run(ptxas, "-v", f"-arch={self.device}", "program.s", "-o", "program.cubin", folder=folder)
        require_one(facts.count("Compiling entry function"))
        text = run(nvdisasm, "--print-code", "program.cubin", folder=folder)
        registers, local_memory = number("Used # registers", facts), number("# bytes smem", facts, 0)
        warps = min(16, 512 // round_up(registers, 8))  # in each quarter of a multiprocessor
        return Report(
            width=32,
            registers=registers,
            spills=sum(map(int, re.findall(r"(\d+) bytes spill stores", facts))),
            scratch=max(map(int, re.findall(r"(\d+) bytes stack frame", facts))),
            local_memory=local_memory,
            occupancy=min(warps, threads_that_fit(program.group, 32, local_memory, 228 << 10) // 4),
            work_group=4 * 32 * warps,
            loop=main_loop(assembly.NVIDIA.blocks(text)),
        ), text


class Rusticl(Compiler):
    """The whole driver, on a library that stands in for the kernel's."""

    toolchain = "rusticl"
    shim: ClassVar[str]
    _servers: ClassVar[dict["Rusticl", "subprocess.Popen[str]"]] = {}
    _lock = threading.Lock()

    @abstractmethod
    def environment(self) -> dict[str, str]: ...

    @abstractmethod
    def read(self, log: str, answers: dict[str, int]) -> tuple[Report, str]:
        """A kernel may be compiled twice. The last is the one for launches without offsets."""

    def _start(self) -> "subprocess.Popen[str]":
        libraries = self.root / LIBRARIES
        shim = libraries / f"lib{self.shim}_noop_drm_shim.so"
        command = [*self.own_loader(), "--preload", str(shim), sys.executable, "-I", str(HERE / "rusticl_server.py")]
        driver = {"OCL_ICD_VENDORS": str(libraries / "libRusticlOpenCL.so.1"), "MESA_SHADER_CACHE_DISABLE": "true"}
        pipe, environment = subprocess.PIPE, driver | self.environment()
        with (self.root / f"{self.shim}.log").open("w") as log:
            return subprocess.Popen(
                command, cwd=self.root, env=environment, text=True, stdin=pipe, stdout=pipe, stderr=log
            )

    def compile(self, program: Program, folder: Path) -> tuple[Report, str]:
        log = folder / "log"
        with self._lock:
            server = self._servers.pop(self, None) or self._start()
            assert server.stdin
            assert server.stdout
            print(json.dumps([program.source, program.options, str(log)]), file=server.stdin, flush=True)
            if not (line := server.stdout.readline()):
                last_words = (log if log.exists() else self.root / f"{self.shim}.log").read_text().splitlines()[-3:]
                raise BuildError("\n".join([f"Rusticl ended its process with status {server.wait()}", *last_words]))
            self._servers[self] = server
        if not (kernels := json.loads(line)):
            raise BuildError(log.read_text())
        require_one(len(kernels))
        return self.read(log.read_text(), kernels[0])


@dataclass(frozen=True)
class Radeonsi(Rusticl):
    shim = "amdgpu"
    device: str

    def environment(self) -> dict[str, str]:
        return {"RUSTICL_ENABLE": "radeonsi", "AMDGPU_GPU_ID": self.device, "AMD_DEBUG": "cs,asm,stats"}

    def read(self, log: str, answers: dict[str, int]) -> tuple[Report, str]:
        text = log.rpartition("Shader main disassembly:")[2]
        return Report(
            registers=number(r"\nVGPRS: #", text),
            spills=4 * number("Spilled VGPRs: #", text),
            occupancy=number("Max Waves: #", text),
            loop=main_loop(assembly.AMD.blocks(text)),
            **answers,
        ), text


@dataclass(frozen=True)
class Freedreno(Rusticl):
    shim = "freedreno"
    device: str

    def environment(self) -> dict[str, str]:
        return {"RUSTICL_ENABLE": "freedreno", "FD_GPU_ID": self.device, "IR3_SHADER_DEBUG": "cs"}

    def read(self, log: str, answers: dict[str, int]) -> tuple[Report, str]:
        text = log.rpartition("Native code for")[2]
        # Spills have no figure of their own. They are the private memory beyond the variables, in steps of 512 bytes.
        variables = round_up(number(r"scratch: #", log, 0), 512)
        return Report(
            registers=4 * number("# full", text),
            spills=max(answers["scratch"] - variables, 0),
            occupancy=number("# max_waves", text),
            loop=main_loop(assembly.ADRENO.blocks(text)),
            **answers,
        ), text
