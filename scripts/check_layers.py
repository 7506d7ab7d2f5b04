"""Keeps the layers of src apart, as docs/architecture.md describes them.

A file includes none of a later folder, a long formula has a file of its own in `compute`, and only `paddle_private`
touches what Paddle does not mean for others.
"""

import re
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Optional

COMPUTE = """core formula map copy epilogue reduce autotune units normalization quantization scan sort index ranking
    sparse random moe fft window depthwise pooling resize gemm linalg convolution attention decoder sequence detection
    graph loss optimizer tuner"""
# Only the plugin stands on Paddle's headers. The loader includes nothing of ours, so that it always opens.
ORDER = ["loader", "device", "compiler", *(f"compute/{name}" for name in COMPUTE.split()), "paddle", "plugin"]

LONGEST_FORMULA = 100
MOST_PARAMETERS = 5
# The loader must read Paddle's version before the plugin can be opened.
PRIVATE_FOLDERS = ("plugin/paddle_private/", "loader/")
# A mangled name, a weak symbol, a declaration in Paddle's or Gloo's namespace, or a redirect.
PRIVATE = re.compile(
    r'"_Z\w+|gnu::weak|\(weak\)|^namespace (paddle|phi|pir|common|gloo)\b(?!.*\{\s*(class|struct) \w+;\s*\})'
    r"|\bredirect(_virtual)?[(<]|GetCurrentThreadName",
    re.MULTILINE,
)
STRING = r'"(?:\\.|[^"\\\n])*"'
Problems = Iterator[tuple[int, str]]  # each with its position in the text


def layer_of(path: str) -> Optional[int]:
    return next((i for i, folder in enumerate(ORDER) if path.startswith(f"{folder}/")), None)


def upward_includes(text: str, layer: int) -> Problems:
    for match in re.finditer(r'^#?include ["<](.+)[">]', text, re.MULTILINE):
        if (layer_of(match[1]) or 0) > layer:
            yield match.start(), f"{ORDER[layer]} comes before {match[1]}"


def long_formulas(text: str) -> Problems:
    for match in re.finditer(rf"{STRING}(\s*{STRING})*", text):
        formula = "".join(piece[1:-1] for piece in re.findall(STRING, match[0]))
        parameters, arrow, _ = formula.partition("=>")
        if arrow and (len(formula) > LONGEST_FORMULA or parameters.count(",") >= MOST_PARAMETERS):
            limits = f"{LONGEST_FORMULA} characters or {MOST_PARAMETERS} parameters"
            yield match.start(), f"a formula of over {limits} belongs in a .formula file in compute"


def private_symbols(text: str) -> Problems:
    for match in PRIVATE.finditer(text):
        yield match.start(), f"{match[0]} belongs in plugin/paddle_private"


def problems(source: Path) -> Iterator[str]:
    for name, count in Counter(each.name for each in source.rglob("*.cl")).items():
        if count > 1:  # the linker would keep one of them
            yield f"{name}: {count} files would be embedded under this name"
    for file in sorted(each for each in source.rglob("*") if each.is_file()):
        name, text = file.relative_to(source).as_posix(), file.read_text()
        if (layer := layer_of(name)) is None:
            yield f"{name}: its folder has no place in the order of {Path(__file__).name}"
            continue
        found = list(upward_includes(text, layer))
        if name.startswith("plugin/"):
            found += [(0, "formula files belong in compute")] if file.suffix == ".formula" else long_formulas(text)
        if not name.startswith(PRIVATE_FOLDERS):
            found += private_symbols(text)
        for position, problem in found:
            yield f"{name}:{len(text[: position + 1].splitlines())}: {problem}"


if __name__ == "__main__":
    sys.exit("\n".join(problems(Path(__file__).resolve().parents[1] / "src")) or 0)
