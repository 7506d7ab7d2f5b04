"""Prints docs/ops.md from the kernels that the installed plugin registers. `make docs/ops.md` runs it."""

from collections import defaultdict

from paddle_opencl import _native

GROUPS = {
    "every dtype": "bool uint8 int8 uint16 int16 uint32 int32 uint64 int64 float8_e4m3fn float8_e5m2 float16 bfloat16"
    " float32 float64 complex64 complex128",
    "integers": "uint8 int8 int16 int32 int64",
    "floats": "float16 bfloat16 float32 float64",
    "complex": "complex64 complex128",
}
INTRODUCTION = """# Ops

`scripts/list_ops.py` generates this page from the registry. These {count} Paddle kernels run on the device, beside
those that Paddle gives every device, such as `reshape` and the views. Any other
[falls back](usage.md#ops-without-a-kernel).

Integers are uint8, int8, int16, int32 and int64; floats are float16, bfloat16, float32 and float64; complex is
complex64 and complex128. Every dtype adds bool, the wider unsigned integers and float8. A dagger means that
the kernel `NAME_grad` takes the same dtypes.

| Dtypes | Kernels |
|---|---|"""


def summary(dtypes: list[str]) -> str:
    rest, names = set(dtypes), []
    for name, members in GROUPS.items():
        if rest >= set(members.split()):
            rest -= set(members.split())
            names.append(name)
    return ", ".join(names + sorted(rest))


def page() -> str:
    registered = {name: summary(dtypes.split(",")) for name, dtypes, *_ in sorted(_native.table("kernels"))}
    paired = {name for name, dtypes in registered.items() if registered.get(f"{name}_grad") == dtypes}
    kernels = defaultdict(list)
    for name, dtypes in registered.items():
        if not (name.endswith("_grad") and name.removesuffix("_grad") in paired):
            kernels[dtypes].append(f"`{name}`" + "†" * (name in paired))
    rows = [f"| {dtypes} | {', '.join(names)} |" for dtypes, names in sorted(kernels.items())]
    return "\n".join([INTRODUCTION.format(count=len(registered)), *rows])


if __name__ == "__main__":
    print(page())
