"""The readers and rules of `make vendors`, and its stand-in driver. No vendor's compiler is needed."""

import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from vendors import assembly, reports, stand_in
from vendors.compilers import BuildError, Program, Report, number
from vendors.loops import Block, Counts, main_loop
from vendors.rules import Kernel, misses
from vendors.stand_in import Launch, RunError, launches_of
from vendors.targets import TARGETS

INTEL = """
// B000: Preds:{},  Succs:{B001}
        mad (8|M0)               r9.0<1>:f     r3.0<1;0>:f       r5.0<1;0>:f       r2.0<1>:f
// B001: Preds:{B000, B002},  Succs:{B002, B003}
_0_083:
(W)     mad (1|M0)               r5.7<1>:f     r3.2<0;0>:f       r5.6<0;0>:f       -r2.0<0>:f
        mad (8|M0)               r6.0<1>:d     r3.0<1;0>:d       r5.0<1;0>:w       r2.0<1>:w
        mad (8|M0)               acc0.0<1>:f   r9.0<1;0>:f       r5.0<1;0>:f       r2.0<1>:f   //  ALU pipe: float
        sync.nop                 null          {Compacted,$3.dst}     // $125
(~f1.1) goto (8|M0)              _0_091        _0_091
// B002: [inDivergent],  Preds:{B001},  Succs:{B001}
(W)     send.dc0 (16|M0)         r80      r2      null    0x0     // wr:1h+0, rd:4; scratch space fill
(W)     jmpi                     _0_083
// B003: Preds:{B001},  Succs:{}
(W)     send.gtwy (1|M0)         null     r127    null:0  0x0     {EOT,A@1}
"""

# LLVM often puts a loop's end before its start.
ROCM = """
product:                                ; @product
	v_fmac_f32_e32 v1, v2, v3
	s_branch .LBB0_12
.LBB0_10:                               ;   in Loop: Header=BB0_12 Depth=1
	v_dual_fmac_f32 v23, v66, v65 :: v_dual_fmac_f32 v38, v67, v64
	v_dual_mov_b32 v1, v2 :: v_dual_fmac_f32 v22, v66, v64
	v_pk_fma_f16 v1, v2, v3, v4
	v_mad_u64_u32 v[1:2], null, v3, v4, 0
	s_cbranch_vccnz .LBB0_19
.LBB0_12:                               ; =>This Inner Loop Header: Depth=1
	.p2align 6
	buffer_load_dword v1, off, s[20:23], 0 offset:4 ; 4-byte Folded Reload
	s_branch .LBB0_10
.LBB0_19:
	v_fmac_f32_e32 v1, v2, v3
	s_endpgm
"""

ACO = """
BB25:
	s_cbranch_scc1 BB49                                         ; bfa203ac
BB27:
	scratch_load_b128 v[56:59], off, off offset:180             ; dc5d00b4 387c0080
	buffer_load_b32 v1, off, s[4:7], 0                          ; e0500000 80010100
	v_fmac_f32_e32 v18, v58, v56                                ; 5624713a
	s_branch BB25                                               ; bfa0fc52
BB49:
	scratch_store_b32 off, v5, off offset:72                    ; dc690048 007c0580
	s_endpgm                                                    ; bfb00000
"""

NVIDIA = """
.L_x_8:
        /*0d00*/                   HFMA2.MMA R20, -RZ, RZ, 0, 0 ;
        /*0d10*/               @P0 BRA `(.L_x_7) ;
        /*0d20*/               @P1 LDL R4, [R1+0x8] ;
        /*0d30*/               @P2 EXIT ;
.L_x_7:
        /*3280*/                   FFMA R4, R5, R6.reuse, R4 ;
        /*3290*/              @!P0 BRA `(.L_x_8) ;
        /*3810*/                   EXIT ;
.L_x_9:
        /*3820*/                   BRA `(.L_x_9);
"""

ADRENO = """
MESA: info: @const(c88.x)	0x80000000, 0x4f7ffffe, 0x0000ffff, 0xc0000000
MESA: info: l2184:
MESA: info: (jp)br p0.y, #l2691
MESA: info: (sy)(rpt3)mad.f32 r9.w, r14.y, (r)r28.z, (r)r9.w
MESA: info: (nop3) madsh.m16 r26.x, c83.x, r26.x, r3.x
MESA: info: (rpt2)nop
MESA: info: (ss)ldp.u32 r11.w, p[r10.w+180], 1
MESA: info: jump #l2184
MESA: info: l2691:
MESA: info: end
MESA: info: ; CL prog 19/1: 4 max_waves, 0 double_threadsize
"""


@pytest.mark.parametrize(
    ("read", "text", "expected"),
    [
        (assembly.intel_blocks, INTEL, Counts(7, 1, 1)),
        (assembly.ROCM.blocks, ROCM, Counts(10, 5, 1)),
        (assembly.AMD.blocks, ACO, Counts(5, 1, 1)),
        (assembly.NVIDIA.blocks, NVIDIA, Counts(6, 1, 1)),
        (assembly.ADRENO.blocks, ADRENO, Counts(9, 4, 1)),
    ],
    ids=["intel", "rocm", "aco", "nvidia", "adreno"],
)
def test_each_assembly_gives_its_loop(read, text, expected):
    assert main_loop(read(text)) == expected


@pytest.mark.parametrize(
    ("syntax", "line"),
    [
        (assembly.ROCM, "v_wmma_f32_16x16x16_f16 v[0:7], v[8:15], v[16:23], v[0:7]"),
        (assembly.NVIDIA, "HMMA.16816.F32 R4, R8, R12, R4 ;"),
    ],
)
def test_a_matrix_instruction_is_counted(syntax, line):
    assert syntax.counts(line) == Counts(1, 1, 0, 1)


def graph(**blocks):
    """Each block has 100 instructions, some multiply-adds and successors of one letter."""
    return {name: Block(Counts(100, count), set(successors)) for name, (count, successors) in blocks.items()}


def test_the_main_loop_has_the_most_multiply_adds_of_its_own():
    assert main_loop(graph(a=(99, "b"), b=(5, "c"), c=(80, "cd"), d=(5, "be"), e=(9, "e"))) == Counts(100, 80)
    assert main_loop(graph(a=(0, "b"), b=(80, "c"), c=(1, "cd"), d=(0, "be"), e=(0, ""))) == Counts(300, 81)
    assert main_loop(graph(a=(0, "ab"), b=(0, "c"), c=(0, "b"))) == Counts(200, 0)
    assert main_loop(graph(a=(9, "bc"), b=(9, "c"), c=(9, ""))) == Counts()


def test_a_missing_figure_is_not_a_zero():
    assert number("VGPRs: #", "VGPRs: 3\nVGPRs: 14") == 14
    with pytest.raises(BuildError, match="VGPRs"):
        number("VGPRs: #", "registers: 14")


FINE = Report(32, 96, spills=0, scratch=0, local_memory=1024, occupancy=8, work_group=256, loop=Counts(100, 70))
FLOAT32, FLOAT16 = (Program(f"#define S float\n#define BITS {bits}\n") for bits in ("uint", "ushort"))


@pytest.mark.parametrize(
    ("target", "name", "program", "change", "missed"),
    [
        ("arc-a", "gemm", FLOAT32, {}, None),
        ("arc-a", "gemm", FLOAT32, {"loop": Counts(100, 69)}, "70%"),
        ("arc-a", "gemm", FLOAT32, {"loop": Counts()}, "70%"),
        ("iris-xe", "gemm", FLOAT16, {"loop": Counts(100, 10)}, None),
        ("arc-a", "gemm", FLOAT16, {"loop": Counts(100, 10)}, "matrix instruction"),
        ("rdna4", "attention_key_grad", FLOAT16, {"loop": Counts(100, 10, 0, 10)}, None),
        ("arc-a", "convolution", FLOAT32, {"loop": Counts(100, 59)}, "60%"),
        ("rdna3", "few_rows", FLOAT16, {"spills": 4}, "spills"),
        ("sm90", "depthwise_filter_grad", FLOAT32, {"spills": 4}, "spills"),
        ("sm90", "depthwise_filter_grad", FLOAT32, {"spills": 4, "spills_by_choice": True}, None),
        ("sm86", "nonzero", FLOAT32, {"spills": 4, "scratch": 8, "spills_by_choice": True}, None),
        ("sm86", "nonzero", FLOAT32, {"spills": 4, "scratch": 16, "spills_by_choice": True}, "no spills or scratch"),
        ("rdna3", "attention_forward", FLOAT32, {"spills": 4, "loop": Counts(9, 0, 1)}, "spills in attention"),
        ("rdna3", "attention_forward", FLOAT32, {"local_memory": 50000}, "40 KiB"),
        ("adreno", "attention_forward", FLOAT32, {"loop": Counts(9, 0, 1)}, "main loop"),
        ("rdna3-rusticl", "map", FLOAT32, {"scratch": 4}, "scratch in map"),
        ("adreno", "pool", FLOAT32, {"work_group": 128}, "fit"),
        ("adreno", "pool", FLOAT32, {"local_memory": 40000}, "fit"),
    ],
)
def test_rules(target, name, program, change, missed):
    found = misses(Kernel(TARGETS[target], Launch(name, program, 256, ""), replace(FINE, **change)))
    assert [missed in text for text in found] == ([True] if missed else [])


@pytest.fixture
def no_compiler(monkeypatch):
    for name in "OCL_ICD_FILENAMES", "PADDLE_OPENCL_OVERRIDE":
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(stand_in, "report_of", lambda *_: reports.POOL.submit(lambda: FINE))


@pytest.mark.usefixtures("no_compiler")
def test_the_plugin_plans_for_the_stand_in():
    script = """
import paddle
paddle.set_device("opencl")
assert paddle.to_tensor([3, 4]).tolist() == [3, 4]
x = paddle.empty([8192, 8192])
x @ x, x @ x
"""
    [launch] = launches_of(TARGETS["arc-a"], [sys.executable, "-c", script])
    assert launch.kernel == "gemm"
    assert launch.group == launch.program.group
    assert "#define CPU_STYLE 0" in launch.program.source
    assert Kernel(TARGETS["arc-a"], launch, FINE).float32


@pytest.mark.usefixtures("no_compiler")
@pytest.mark.parametrize(("vendor", "size"), [(0x8086, 8), (0x1002, 32)])
def test_mesa_tells_of_the_largest_sub_group_where_intel_has_smaller_ones(vendor, size):
    target = TARGETS["rdna3-rusticl"]
    target = replace(target, vendor=replace(target.vendor, id=vendor))
    launches = launches_of(target, [sys.executable, "-c", "import paddle; paddle.empty([64, 512]).sum(1)"])
    assert Kernel(target, launches[-1], FINE).defines(SUB_GROUP_SIZE=size)


def test_threads_that_ask_for_a_report_at_once_share_one_job(monkeypatch):
    def slow_submit(*_):
        time.sleep(0.1)
        return object()

    monkeypatch.setattr(reports, "JOBS", {})
    monkeypatch.setattr(reports.POOL, "submit", slow_submit)
    with ThreadPoolExecutor(4) as threads:
        jobs = set(threads.map(lambda _: reports.report_of(TARGETS["arc-a"].compiler, Program("")), range(4)))
    assert len(jobs) == 1


def test_a_command_that_launches_nothing_does_not_pass():
    with pytest.raises(RunError, match="0 launches"):
        launches_of(TARGETS["arc-a"], ["true"])
