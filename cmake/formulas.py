"""Wraps each .formula file in a header, with a struct that names the operands and results of each of its formulas.

CMake runs it with the source folder, the folder for the headers, and the files. docs/formulas.md has the syntax.
"""

from __future__ import annotations

import re
import sys
from pathlib import Path

NAMESPACE = "paddle_opencl::compute::formulas"
INCLUDE = re.compile(r'^include "(.+)"$', re.MULTILINE)
DEFINITION = re.compile(r"^(\w+)(?:\.(\w+))?\((.*?)\) \{$(.*?)^\}$", re.MULTILINE | re.DOTALL)


def definitions(text: str) -> list[tuple[str, str, str, str]]:
    """The name, the variant, the parameters and the body of each formula."""
    return DEFINITION.findall(re.sub(r" *//.*", "", text))


def with_includes(source: Path, text: str) -> str:
    return INCLUDE.sub(lambda match: with_includes(source, (source / match[1]).read_text()), text)


def interface(parameters: str, body: str) -> tuple[list[str], list[str], list[str]]:
    """The names of the operands, of the results for each element, and of those for each row."""
    per_element, per_row = (re.findall(rf"^ *{word} (\w+) =", body, re.MULTILINE) for word in ("out", "row_out"))
    return [each.split()[-1] for each in parameters.split(",")], per_element, per_row


def structs(file: str, text: str, constant: str) -> str:
    interfaces: dict[str, tuple[list[str], list[str], list[str]]] = {}
    getters: dict[str, str] = {}
    for name, variant, parameters, body in definitions(text):
        if interfaces.setdefault(name, interface(parameters, body)) != interface(parameters, body):
            sys.exit(f"{file}: {name}.{variant} needs the operands and results of {name}, in their order")
        full_name = f"{name}.{variant}" if variant else name
        getters[name] = getters.get(name, "") + (
            f"  static Formula {variant or 'definition'}() {{\n"
            f'    static const Formula kParsed({constant}, "{full_name}");\n'
            "    return kParsed;\n  }\n"
        )
    return "".join(struct(name, getters[name], *names) for name, names in interfaces.items())


def struct(name: str, getters: str, operands: list[str], per_element: list[str], per_row: list[str]) -> str:
    members = ("faults = Operand::faults()" if each == "faults" else each for each in operands)
    return f"""struct {name} {{
{getters}  Required {", ".join(members)};
  Formula formula = definition();
  Operands operands() const {{ return {{{", ".join(operands)}}}; }}
  struct Results {{
    Operand {", ".join(per_element + per_row)};
    Operands per_element() const {{ return {{{", ".join(per_element)}}}; }}
    Operands per_row() const {{ return {{{", ".join(per_row)}}}; }}
  }};
}};
"""


def header(source: Path, file: str) -> str:
    text = (source / file).read_text()
    constant = "k" + "".join(word.title() for word in re.split(r"[/_.]", file))
    return f"""#pragma once
#include "compute/formula/named.h"
namespace {NAMESPACE} {{
inline constexpr std::string_view {constant} = R"formula({with_includes(source, text)})formula";
{structs(file, text, constant)}}}
"""


def index(source: Path, files: list[str]) -> str:
    """A header that lists every formula, for the test that parses them."""
    includes = "".join(f'#include "{file}.h"\n' for file in files)
    found = (each for file in files for each in definitions((source / file).read_text()))
    getters = ", ".join(f"{name}::{variant or 'definition'}" for name, variant, _, _ in found)
    return f"{includes}namespace {NAMESPACE} {{\ninline constexpr std::array kAll{{{getters}}};\n}}\n"


def write_if_changed(path: Path, content: str) -> None:
    if not path.exists() or path.read_text() != content:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content)


if __name__ == "__main__":
    source_folder, header_folder, *formula_files = sys.argv[1:]
    for formula_file in formula_files:
        write_if_changed(Path(header_folder, f"{formula_file}.h"), header(Path(source_folder), formula_file))
    write_if_changed(Path(header_folder, "compute/all.formula.h"), index(Path(source_folder), formula_files))
