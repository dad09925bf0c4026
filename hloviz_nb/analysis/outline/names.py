"""Names groups. A name is true of all that its group holds, and differs from its neighbours'."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Sequence

from ...ir.metadata import Stack, is_library_file, package_of
from ...ir.module import Instruction
from ..instructions.bodies import unwrapped
from ..instructions.kinds import KINDS, kind_of, short_name, title_of
from ..instructions.scopes import function_label, scope_in
from .flow import Flow
from .items import Group, Item, is_named, nodes_in

_WORDS_IN_A_LABEL = 3
_LONGEST_LIST = 24
_MOST_NODES_READ = 200
_WRAPPER = re.compile(r"lambda|wrap|handler|(?:^|_)(?:inner|fun|fn|f|call)$", re.I)
"""A library's function with such a name says nothing about the work."""
_REPEAT_MARK = re.compile(r" (?:#\d+|\(cont\.(?: \d+)?\))$")


def range_label(first: str, last: str) -> str:
    return f"{first} … {last}"


def content_label(items: Sequence[Item], flow: Flow) -> str:
    """A label for neighbours that share no name: ``embed + head``, or ``matmul, tanh …``."""
    named = (item for item in items if isinstance(item, Group) and is_named(item))
    names = list(dict.fromkeys(_REPEAT_MARK.sub("", g.label).partition("/")[0] for g in named))
    rest = [node for item in items if not is_named(item) for node in nodes_in(item)]
    if len(rest) == 1 and (path := scope_in(flow.origins[rest[0]]).path):
        names.insert(0 if items[0] is rest[0] else len(names), path[-1])
        rest = []
    if len(names) > 2:
        ends = names[0].partition(" … ")[0], names[-1].rpartition(" … ")[2]
        return range_label(*ends)
    working = [node for node in rest if kind_of(node) not in ("input", "plumbing")]
    if rest := working if working or names else rest:
        names.append(_operations(rest, flow, 1 if names else _WORDS_IN_A_LABEL))
    return " + ".join(names)


def _operations(nodes: list[Instruction], flow: Flow, most: int) -> str:
    """Lists the most significant operations, by the names of JAX's functions where known."""
    ranks: dict[str, int] = {}
    counts: Counter[str] = Counter()
    for node in nodes[:: len(nodes) // _MOST_NODES_READ + 1]:
        origin, inner = flow.origins[node], unwrapped(node)
        title = title_of(inner).removesuffix(" …").partition(" ×")[0].removeprefix("call ")
        # JAX's functions say what a node computes, but not that XLA made it copy or broadcast.
        is_called = origin.calls and title not in ("copy", "broadcast")
        for name in origin.calls[-1:] if is_called else title.split(" · "):
            word = short_name(name if "[" in name else name.rpartition(".")[2])
            ranks[word] = min(KINDS.index(kind_of(inner)), ranks.get(word, len(KINDS)))
            counts[word] += 1
    shown = sorted(ranks, key=lambda word: (ranks[word], -counts[word]))[:most]
    while len(shown) > 1 and len("".join(shown)) > _LONGEST_LIST:
        shown.pop()
    return ", ".join(shown) + (" …" if len(ranks) > len(shown) else "")


def shared_function(stacks: Sequence[Stack], depth: int) -> str | None:
    """The most telling of the functions that all of ``stacks`` go through from ``depth`` on.

    That is the user's innermost, or else a library's outermost.
    """
    own: list[str] = []
    in_libraries: list[str] = []
    for frames in zip(*(stack[depth:] for stack in stacks), strict=False):
        if len({(frame.file, frame.function) for frame in frames}) > 1:
            break
        frame = frames[0]
        file_name = frame.file.replace("\\", "/").rpartition("/")[2]
        name = function_label(frame.function or file_name)
        if not is_library_file(frame.file):
            own += [name] if name != "<module>" else []
        elif not _WRAPPER.search(name):
            in_libraries.append(name)
    candidates = [*reversed(own), *in_libraries]
    return min(candidates, key=lambda name: ("lambda" in name, name[0] == "_"), default=None)


def shared_library(nodes: Sequence[Instruction], flow: Flow) -> str | None:
    """The installed package that made all of the nodes, if there is one."""
    files = {flow.origins[node].library_file or "" for node in nodes if flow.origins[node].stack}
    packages = set(map(package_of, files))
    return packages.pop() if len(packages) == 1 else None


def make_distinct(items: Sequence[Item]) -> None:
    """Tells apart the groups of one level that would have the same label."""
    alike: dict[tuple[str, str | None], list[Group]] = defaultdict(list)
    for group in (item for item in items if isinstance(item, Group)):
        alike[_REPEAT_MARK.sub("", group.label), group.direction].append(group)
    for (label, _), groups in alike.items():
        if len(groups) == 1:
            continue
        if len({group.prefix for group in groups}) == len(groups):
            for group in groups:
                group.label, group.prefix = group.prefix + group.label, ""
            continue
        groups[0].label = label
        for n, group in enumerate(groups[1:], 2):
            stay = " (cont.)" if n == 2 else f" (cont. {n - 1})"
            group.label = label + (stay if group.basis == "scope" else f" #{n}")
