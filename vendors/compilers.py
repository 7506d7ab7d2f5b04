"""Runs each vendor's compiler on a program of one kernel, and reads what it made."""

import json
import os
import re
import subprocess
import sys
import threading
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Optional

from vendors import assembly
from vendors.loops import Counts, main_loop

HERE = Path(__file__).resolve().parent
FOLDER = HERE.parent / "build" / "vendors"
SCRIPTS = HERE.parent / "scripts"
SYMBOL_TABLE = "Intel_Symbol_Table_Void_Program"
SPILL_SIZE = r"//\.spill size #"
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
    spills_by_choice: bool = False  # so that one more group fits a core; it had registers enough


def run(*command: object, folder: Path, **environment: object) -> str:
    done = subprocess.run(
        list(map(str, command)),
        cwd=folder,
        env={"PATH": os.defpath} | {name: str(value) for name, value in environment.items()},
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


@dataclass(frozen=True)
class Compiler(ABC):
    driver: str  # as scripts/install-driver names it
    device: str

    @property
    def root(self) -> Path:
        return HERE.parent / "build" / "drivers" / self.driver

    @property
    def shows_loops(self) -> bool:
        """Mesa 25.0 prints branches without their targets, or no code at all."""
        return self.driver != "mesa-13"

    def install(self) -> None:
        subprocess.run([SCRIPTS / "install-driver", self.driver], check=True)

    def version(self) -> str:
        return (self.root / "versions").read_text()

    def as_installed(self) -> list[str]:
        """Starts a command that sees the driver's packages."""
        return [str(SCRIPTS / "overlay"), str(self.root)]

    @abstractmethod
    def compile(self, program: Program, folder: Path) -> tuple[Report, str]:
        """Also returns the assembly. The folder is empty, and for temporary files."""


@dataclass(frozen=True)
class Intel(Compiler):
    units_per_core: int
    threads: int  # of a unit, at 128 registers each

    def compile(self, program: Program, folder: Path) -> tuple[Report, str]:
        (folder / "program.cl").write_text(program.source)
        ocloc = next(self.root.glob("usr/bin/ocloc*"))
        command = [ocloc, "compile", "-file", "program.cl", "-device", self.device, "--format", "zebin"]
        dumps = {"IGC_ShaderDumpEnable": 1, "IGC_DumpToCustomDir": f"{folder}/", "IGC_ShaderDumpRegexFilter": r"\.asm"}
        options = program.options
        if self.driver == "intel-12" and self.device == "dg2":  # its driver has these extensions, unlike its ocloc
            options += " -Dcl_intel_subgroup_local_block_io -Dcl_intel_subgroup_matrix_multiply_accumulate"
        run(*self.as_installed(), *command, "-options", options, folder=folder, **dumps)
        facts = next(folder.glob("program*.bin")).read_text("latin-1").partition("\nkernels:")[2].partition("\n...")[0]
        # A program with tables of constants also gets an empty kernel.
        facts = re.sub(rf"^  - name: +{SYMBOL_TABLE}\n(   .*\n)*", "", facts, flags=re.MULTILINE)
        require_one(facts.count("execution_env:"))
        width, local_memory = number(r"simd_size: +#", facts), number(r"slm_size: +#", facts, 0)
        # A kernel that spills is compiled again in other ways, and the best is kept.
        tries = [path.read_text() for path in sorted(folder.glob(f"*_simd{width}_*.asm"))]
        tries = [each for each in tries if f".kernel {SYMBOL_TABLE}" not in each]
        text = min(reversed(tries), key=lambda each: number(SPILL_SIZE, each, 0))
        registers = number(r"grf_count: +#", facts)
        threads = self.threads * 128 // max(registers, 128)
        group = number(r"required_work_group_size: \[ #", facts, width)
        # Debian 12's compiler has these two sizes in other places.
        spills = number(r"spill_size: +#", facts, number(SPILL_SIZE, text, 0))
        scratch = number(r"//\.private memory size #", text, width * number(r"private_space\s+size: +#", facts, 0))
        return Report(
            width=width,
            registers=registers,
            spills=spills,
            scratch=number(r"private_size: +#", facts, scratch),
            local_memory=local_memory,
            occupancy=min(threads, threads_that_fit(group, width, local_memory, 128 << 10) // self.units_per_core),
            work_group=width * threads * self.units_per_core,
            loop=main_loop(assembly.intel_blocks(text)),
        ), text


class Rocm(Compiler):
    def compile(self, program: Program, folder: Path) -> tuple[Report, str]:
        (folder / "program.cl").write_text(program.source)
        command = [self.root / "usr/bin/clang-19", "-O3", "-S", *program.options.split(), "program.cl"]
        command += ["--target=amdgcn-amd-amdhsa", f"-mcpu={self.device}"]
        command += [f"--rocm-device-lib-path={self.root}/conda/lib/amdgcn/bitcode"]
        run(*command, folder=folder, LD_LIBRARY_PATH=self.root / LIBRARIES)
        text = (folder / "program.s").read_text()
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
    warps: int  # in each quarter of a multiprocessor
    core_memory: int

    def compile(self, program: Program, folder: Path) -> tuple[Report, str]:
        (folder / "program.cl").write_text(program.source)
        library = self.root / LIBRARIES / "nvidia/current/libnvidia-nvvm.so.4"
        options = f"{program.options} -cl-nv-arch {self.device} -cl-nv-cstd=CL1.2 -nv-m64"
        run(sys.executable, "-I", "-S", HERE / "nvidia_front_end.py", library, options, folder=folder)
        ptxas, nvdisasm = (next(self.root.glob(f"cuda/nvidia/*/bin/{name}")) for name in ("ptxas", "nvdisasm"))
        assemble = ptxas, "-v", f"-arch={self.device}", "program.ptx"
        facts = run(*assemble, "-o", "program.cubin", folder=folder)
        require_one(facts.count("Compiling entry function"))
        text = run(nvdisasm, "--print-code", "program.cubin", folder=folder)
        registers, local_memory = number("Used # registers", facts), number("# bytes smem", facts, 0)
        warps = min(self.warps, 512 // round_up(registers, 8))
        return Report(
            width=32,
            registers=registers,
            spills=self.spills(facts),
            scratch=max(map(int, re.findall(r"(\d+) bytes stack frame", facts))),
            local_memory=local_memory,
            occupancy=min(warps, threads_that_fit(program.group, 32, local_memory, self.core_memory) // 4),
            work_group=4 * 32 * warps,
            loop=main_loop(assembly.NVIDIA.blocks(text)),
            spills_by_choice=self.spills(facts) > 0 == self.spills(run(*assemble, "-minnctapersm=1", folder=folder)),
        ), text

    @staticmethod
    def spills(facts: str) -> int:
        return sum(map(int, re.findall(r"(\d+) bytes spill stores", facts)))


class Rusticl(Compiler):
    """The whole driver, on a library that stands in for the kernel's."""

    shim: ClassVar[str]
    launches: ClassVar[bool] = True
    _servers: ClassVar[dict["Rusticl", "subprocess.Popen[str]"]] = {}
    _lock = threading.Lock()

    @abstractmethod
    def environment(self) -> dict[str, str]: ...

    @abstractmethod
    def read(self, log: str, answers: dict[str, Any]) -> tuple[Report, str]:
        """A kernel may be compiled twice. The last is the one for launches without offsets."""

    def _start(self) -> "subprocess.Popen[str]":
        server = ["env", f"LD_PRELOAD=lib{self.shim}_noop_drm_shim.so", sys.executable, "-I", "rusticl_server.py"]
        environment = {"PATH": os.defpath, "MESA_SHADER_CACHE_DISABLE": "true"} | self.environment()
        environment["OCL_ICD_VENDORS"] = str(self.root / "etc/OpenCL/vendors/rusticl.icd")
        pipe = subprocess.PIPE
        with (self.root / f"{self.shim}.log").open("w") as log:
            return subprocess.Popen(
                self.as_installed() + server, cwd=HERE, env=environment, text=True, stdin=pipe, stdout=pipe, stderr=log
            )

    def compile(self, program: Program, folder: Path) -> tuple[Report, str]:
        log = folder / "log"
        with self._lock:
            server = self._servers.pop(self, None) or self._start()
            assert server.stdin
            assert server.stdout
            print(
                json.dumps([program.source, program.options, self.launches * program.group, str(log)]),
                file=server.stdin,
                flush=True,
            )
            if not (line := server.stdout.readline()):
                last_words = (log if log.exists() else self.root / f"{self.shim}.log").read_text().splitlines()[-3:]
                raise BuildError("\n".join([f"Rusticl ended its process with status {server.wait()}", *last_words]))
            self._servers[self] = server
        if not (kernels := json.loads(line)):
            raise BuildError(log.read_text())
        require_one(len(kernels))
        return self.read(log.read_text(), kernels[0])


class Radeonsi(Rusticl):
    shim = "amdgpu"

    def environment(self) -> dict[str, str]:
        return {"RUSTICL_ENABLE": "radeonsi", "AMDGPU_GPU_ID": self.device, "AMD_DEBUG": "cs,asm,stats"}

    def read(self, log: str, answers: dict[str, Any]) -> tuple[Report, str]:
        text = log.rpartition("Shader main disassembly:")[2]
        return Report(
            registers=number(r"\nVGPRS: #", text),
            spills=4 * number("Spilled VGPRs: #", text),
            occupancy=number("Max Waves: #", text),
            loop=main_loop(assembly.AMD.blocks(text)),
            **answers,
        ), text


class Freedreno(Rusticl):
    shim = "freedreno"
    launches = False  # uploads fail on its shim

    def environment(self) -> dict[str, str]:
        return {"RUSTICL_ENABLE": "freedreno", "FD_GPU_ID": self.device, "IR3_SHADER_DEBUG": "cs"}

    def read(self, log: str, answers: dict[str, Any]) -> tuple[Report, str]:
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
