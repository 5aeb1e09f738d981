#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""usage: layers.py [TREE]

Check that each source includes only its own layer and those below, and that no
cycle of includes is large. Conditional includes count, whatever the condition.
"""
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

# Each layer, after the layers that it stands on. It may include those, and all that they
# may. A layer is a folder without its subfolders, or one file.
LAYERS = {
    "uapi": "",

    "kernel/base": "uapi",
    "kernel/net": "kernel/base",
    "kernel/transport": "kernel/net",
    "kernel/nic": "kernel/transport",
    "kernel": "kernel/nic",
    "kernel/tests": "kernel",

    "lib/weft.h": "",
    "lib/base": "lib/weft.h",
    "lib/core": "lib/base uapi",
    "lib/path/common": "lib/core",
    "lib/path/local": "lib/path/common",
    "lib/path/wire": "lib/path/common",
    "lib/path/verbs": "lib/path/wire",
    "lib/path": "lib/path/local lib/path/wire lib/path/verbs",
    "lib/msg": "lib/path",
    "lib/cm": "lib/msg",
    "lib/stream": "lib/msg",
    "lib/fabric": "lib/base",

    "selftests/released": "",
    "selftests/support/include/asm": "",
    "selftests/support/include/linux": "",
    "selftests/support": "kernel lib/cm lib/stream",
    "selftests/abi": "selftests/support",
    "selftests/fabric": "selftests/support",
    "selftests/host": "selftests/support",
    "selftests/lib": "selftests/support lib/path/local",
    "selftests/net": "selftests/support",
    "selftests/tools": "selftests/support",
    "selftests/progs": "selftests/support selftests/released",
    "selftests/sim/engine": "selftests/support",
    "selftests/sim": "selftests/sim/engine",
    "selftests/fuzz": "selftests/sim/engine lib/path/local",
}

# Only a layer that names one of these may include it.
PRIVATE = {"lib/path/local", "lib/path/wire", "lib/path/verbs"}

# The trees that are checked, and the -I options that Kbuild and tools/mk/ give them
SEARCH = {
    "uapi": ["."],
    "kernel": ["."],
    "lib": [".", "lib"],
    "selftests": [".", "lib", "selftests"],
}

# x.c and x.h count as one.
CYCLE_MAX = 8

COMMENT_OR_LITERAL = re.compile(r"""/\*.*?\*/|//[^\n]*|(["'])(?:\\.|[^\\\n])*?\1""", re.DOTALL)
INCLUDE = re.compile(r'^[ \t]*#[ \t]*include(?:_next)?\b[ \t]*("[^"]*"|<[^>]*>|.*)', re.MULTILINE)

Graph = dict[str, set[str]]


class Include(NamedTuple):
    line: int
    operand: str  # with its quotes or brackets


def includes(source: Path) -> Iterator[Include]:
    def blank_comment(match: re.Match[str]) -> str:
        return match[0] if match[1] else " " + "\n" * match[0].count("\n")

    text = COMMENT_OR_LITERAL.sub(blank_comment, source.read_text(errors="replace"))
    for match in INCLUDE.finditer(text):
        yield Include(text.count("\n", 0, match.start()) + 1, match[1])


def resolve(source: Path, operand: str) -> Path | None:
    """The file of this tree that the compiler would open, if any."""
    folders = [Path(folder) for folder in SEARCH[source.parts[0]]]
    if operand.startswith('"'):
        folders.insert(0, source.parent)
    for folder in folders:
        found = (folder / operand[1:-1]).resolve()
        if found.is_file():
            return found.relative_to(Path.cwd()) if found.is_relative_to(Path.cwd()) else None
    return None


def layer_of(file: Path) -> str:
    return str(file if str(file) in LAYERS else file.parent)


def visible_layers() -> Graph:
    visible: Graph = {}
    for layer, below in LAYERS.items():
        visible[layer] = {layer}
        for lower in below.split():
            visible[layer] |= {lower} | (visible[lower] - PRIVATE)
    return visible


def reachable(graph: Graph, start: str) -> set[str]:
    seen, queue = {start}, [start]
    while queue:
        new = graph.get(queue.pop(), set()) - seen
        seen |= new
        queue.extend(new)
    return seen


def cycles(graph: Graph) -> list[list[str]]:
    """The largest sets of nodes that all reach each other."""
    reach = {node: reachable(graph, node) for node in graph}
    found = {frozenset(other for other in reach[node] if node in reach.get(other, ()))
             for node in graph}
    return sorted(sorted(cycle) for cycle in found)


def faults() -> Iterator[str]:
    visible = visible_layers()
    graph: Graph = {}

    for source in sorted(file for top in SEARCH for file in Path(top).rglob("*.[ch]")):
        layer = layer_of(source)
        if layer not in LAYERS:
            yield f"{source}: {layer} is not a layer in tools/mk/layers.py"
        for line, operand in includes(source):
            if not operand.startswith(('"', "<")):
                yield f"{source}:{line}: cannot tell which file this includes"
            elif target := resolve(source, operand):
                node = str(source.with_suffix(""))
                graph.setdefault(node, set()).add(str(target.with_suffix("")))
                if layer in LAYERS and layer_of(target) not in visible[layer]:
                    yield f"{source}:{line}: {layer} may not include {target}"

    for cycle in cycles(graph):
        if len(cycle) > CYCLE_MAX:
            yield (f"{len(cycle)} files include each other, and at most {CYCLE_MAX} may: "
                   + " ".join(cycle))


def main() -> int:
    if len(sys.argv) > 2:
        sys.exit(__doc__)
    os.chdir(sys.argv[1] if len(sys.argv) == 2 else Path(__file__).resolve().parents[2])
    found = list(faults())
    for fault in found:
        print(fault, file=sys.stderr)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
