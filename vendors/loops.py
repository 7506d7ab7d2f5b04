"""Finds the main loop in a kernel's flow graph."""

from collections.abc import Iterator
from dataclasses import dataclass, field


@dataclass
class Counts:
    instructions: int = 0
    multiply_adds: int = 0
    scratch_accesses: int = 0
    matrix_instructions: int = 0  # among the multiply-adds

    def __add__(self, other: "Counts") -> "Counts":
        return Counts(
            self.instructions + other.instructions,
            self.multiply_adds + other.multiply_adds,
            self.scratch_accesses + other.scratch_accesses,
            self.matrix_instructions + other.matrix_instructions,
        )

    @property
    def arithmetic(self) -> int:
        """A work-item's multiply-adds, of which a matrix instruction does at least 64."""
        return self.multiply_adds + 63 * self.matrix_instructions

    @property
    def share(self) -> float:
        return self.multiply_adds / max(self.instructions, 1)


@dataclass
class Block:
    counts: Counts = field(default_factory=Counts)
    successors: set[str] = field(default_factory=set)


Edges = dict[str, set[str]]


def reached(edges: Edges, start: str) -> set[str]:
    """By at least one edge."""
    found: set[str] = set()
    waiting = [start]
    while waiting:
        new = edges[waiting.pop()] - found
        found |= new
        waiting += new
    return found


def outer_loops(edges: Edges) -> Iterator[list[str]]:
    """The strongly connected components that have a cycle, each in the order of `edges`."""
    backwards: Edges = {name: set() for name in edges}
    for name, successors in edges.items():
        for successor in successors:
            backwards[successor].add(name)
    done: set[str] = set()
    for name in edges:
        # A cycle's first block is the end of an edge from itself or a later one.
        if name not in done and backwards[name] - done:
            members = reached(edges, name) & reached(backwards, name)
            done |= members
            if members:
                yield [each for each in edges if each in members]
        done.add(name)


def loops(edges: Edges) -> Iterator[tuple[set[str], set[str]]]:
    """Of each loop: its blocks, and those among them that are in no inner loop."""
    for loop in outer_loops(edges):
        members = set(loop)
        entered = {successor for name in edges.keys() - members for successor in edges[name]}
        header = next((name for name in loop if name in entered), loop[0])
        inner = list(loops({name: edges[name] & members - {header} for name in loop}))
        yield members, members.difference(*(blocks for blocks, _ in inner))
        yield from inner


def main_loop(blocks: dict[str, Block]) -> Counts:
    """All that is in the loop with the most multiply-adds of its own, or failing those, the most instructions."""

    def total(names: set[str]) -> Counts:
        return sum((blocks[name].counts for name in names), Counts())

    found = [(total(own), total(whole)) for whole, own in loops({n: b.successors for n, b in blocks.items()})]
    return max(found, key=lambda each: (each[0].arithmetic, each[0].instructions))[1] if found else Counts()
