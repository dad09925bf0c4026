"""The commands of ``hloviz query``: those of XLA's interactive_graphviz, and a few more."""

from __future__ import annotations

import contextlib
import re
import sys
from pathlib import Path

from ..api.program import Program
from ..errors import HloError
from ..ir.module import Computation, Instruction
from ..ir.printer import PrintOptions, print_instruction
from ..ir.syntax import STRING
from ..printable import printable
from .output import say, warn

HELP = """\
INSTRUCTION [WIDTH] [/ BOUNDARY ...]   its neighbourhood, 2 wide unless told, up to the boundaries
COMPUTATION                            all of it
allpaths A B [N]                       what lies on the paths between them, at most 100 unless told
ancestors INSTRUCTION                  what feeds it
descendants INSTRUCTION                what it feeds
list [name|op_name|op_type|shape] TEXT search, by name unless told; TEXT may be a /regex/
list computations
info INSTRUCTION|COMPUTATION
extract INSTRUCTION [HEIGHT]           it and what feeds it, as a module
backend_config [on|off]
show_fusion_subcomputations [on|off]
help
quit"""

_COMMANDS_WITH_ARGUMENTS = ("list", "info", "extract", "allpaths", "ancestors", "descendants")
_SEARCH_FIELDS = {
    "name": "name",
    "op_name": "op_name",
    "op_type": "opcode",
    "opcode": "opcode",
    "shape": "shape",
}
_MOST_ON_PATHS = 100
_LINE_BREAK_IN_A_VALUE = re.compile(r"\n(?!  %|  ROOT |[%}\n]|ENTRY )")


class Session:
    """Answers commands about one program. With ``output``, it also draws each graph there."""

    def __init__(self, program: Program, output: Path | None) -> None:
        self._program = program
        self._module = program.module
        self._output = output
        self._switches = {"backend_config": False, "show_fusion_subcomputations": False}

    def interact(self) -> int:
        """Returns the exit status, which is 1 if a command failed that was not typed by hand."""
        status = 0
        if is_terminal := sys.stdin.isatty():
            with contextlib.suppress(ImportError):
                import readline  # noqa: F401 (gives input() its history)
            print(f"{self._module!r}. Type help for the commands.")
        while True:
            try:
                line = input("hlo> " if is_terminal else "").strip()
                if line in ("quit", "exit"):
                    return status
                if line:
                    say(*self.answer(line))
            except HloError as error:
                warn(error)
                status = 0 if is_terminal else 1
            except KeyboardInterrupt:
                print()
            except EOFError:
                return status

    def answer(self, line: str) -> list[str]:
        """The lines to print."""
        module = self._module
        match line.split():
            case ["help"]:
                return HELP.splitlines()
            case [switch, *state] if switch in self._switches and state in ([], ["on"], ["off"]):
                if state:
                    self._switches[switch] = state == ["on"]
                return [f"{switch} is {'on' if self._switches[switch] else 'off'}"]
            case ["list", "computations"]:
                others = [c.name for c in module.computations if c is not module.entry]
                return [f"{module.entry.name} (entry)", *others]
            case ["list", field, *words] if field in _SEARCH_FIELDS and words:
                return self._format(module.search(f"{_SEARCH_FIELDS[field]}:{' '.join(words)}"))
            case ["list", *words] if words:
                return self._format(module.search(f"name:{' '.join(words)}"))
            case ["info", name]:
                return module.info(name).splitlines()
            case ["extract", name, *height] if len(height) <= 1:
                return _lines_of(module.extract(name, *map(_parse_count, height)))
            case ["allpaths", a, b, *limit] if len(limit) <= 1:
                return self._paths(line, a, b, *map(_parse_count, limit))
            case ["ancestors" | "descendants" as query, name]:
                return self._list_and_draw(line, getattr(module, query)(name))
            case [name, *rest] if name not in (*_COMMANDS_WITH_ARGUMENTS, *self._switches):
                return self._neighbourhood(line, name, rest)
        raise HloError(f"Cannot read {line!r}. Type help for the commands.")

    def _paths(self, line: str, a: str, b: str, limit: int = _MOST_ON_PATHS) -> list[str]:
        found = self._module.paths(a, b, sys.maxsize)
        if len(found) > limit:
            warn(f"This is {limit:,} of {len(found):,}. For all: allpaths {a} {b} {len(found)}")
        return self._list_and_draw(line, found[:limit])

    def _neighbourhood(self, line: str, name: str, rest: list[str]) -> list[str]:
        subject = self._module.find(name)
        if isinstance(subject, Computation):
            return self._format(subject.instructions) + self._draw(computation=subject.name)
        width, _, boundary = " ".join(rest).partition("/")
        steps = _parse_count(width) if width.strip() else 2
        return self._list_and_draw(line, self._module.neighbourhood(name, steps, boundary.split()))

    def _list_and_draw(self, title: str, found: list[Instruction]) -> list[str]:
        chosen = set(found)
        numbered = {n: i for n, i in enumerate(self._module.all_instructions()) if i in chosen}
        excerpt = {"title": title, "instructions": list(numbered)}
        return self._format(list(numbered.values())) + (
            self._draw(_excerpt=excerpt) if found else []
        )

    def _format(self, instructions: list[Instruction]) -> list[str]:
        options = PrintOptions(metadata=False, backend_config=self._switches["backend_config"])
        lines, listed = [], set[Computation]()

        def add(instruction: Instruction, indent: str) -> None:
            lines.append(indent + print_instruction(instruction, options))
            if instruction.opcode == "fusion" and self._switches["show_fusion_subcomputations"]:
                # Nested fusions that share their bodies would double the lines at each level.
                for body in (body for body in instruction.called if body not in listed):
                    listed.add(body)
                    for inner in body.instructions:
                        add(inner, indent + "    ")

        for instruction in instructions:
            add(instruction, "")
        return lines or ["Nothing found."]

    def _draw(self, **view: object) -> list[str]:
        """Saves the view, if there is an output file, and returns a line that says where it is."""
        if self._output is None:
            return []
        depth = 1 if self._switches["show_fusion_subcomputations"] else 0
        settings = {"depth": depth, "backend_config": self._switches["backend_config"], **view}
        return [f"Drawn in {self._program.save(self._output, source=True, **settings).absolute()}"]


def _lines_of(hlo: str) -> list[str]:
    """The lines of a printed module, one for each instruction. They remain valid HLO."""
    escaped = re.sub(STRING, lambda string: printable(string[0]), hlo.rstrip())
    return _LINE_BREAK_IN_A_VALUE.sub(" ", escaped).split("\n")


def _parse_count(text: str) -> int:
    if not text.strip().isdecimal():
        raise HloError(f"Expected a number, not {text.strip()!r}. Type help for the commands.")
    return int(text)
