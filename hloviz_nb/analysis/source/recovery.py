"""Finds, in the lowered program, the origins that XLA dropped or swapped as it rewrote operations.

A *stray* is an optimized instruction without a line that can be trusted. It is matched with the
lowered operations of its family, by size and by the lines before and after it in the data flow.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from ...ir.extract import reachable_from
from ...ir.module import Instruction, Module
from ...ir.sharding import MOST_DEVICES
from ...ir.syntax import integers_in
from ..cost.library_calls import is_cublas_or_cudnn
from ..cost.model import NOTHING, Costs
from ..instructions.kinds import kind_of
from .dataflow import Dataflow, Place

# XLA rewrites these whole, so their work can always be found again under the same opcode.
_FAMILIES = {
    "dot": "matmul",
    "convolution": "matmul",
    "reduce-window": "reduce-window",
    "reduce": "reduce",
    "sort": "sort",
    "scatter": "scatter",
    "gather": "gather",
}
_MATMULS = ("dot_general", "conv_general_dilated")
_NO_WORK = ("constant", "parameter", "tuple", "get-tuple-element", "fusion", "call")


class Match(NamedTuple):
    """The lowered operation that a stray was most likely made from."""

    lowered: Instruction
    is_certain: bool


class _Fingerprint(NamedTuple):
    """An instruction's size and the lines around it, by which strays are matched."""

    size: int | None
    before: frozenset[Hashable]
    after: frozenset[Hashable]


def match_strays(
    module: Module, costs: Costs, lowered: Module, lowered_costs: Costs
) -> dict[Instruction, Match]:
    operations = _operations_by_family(lowered, lowered_costs)
    lowered_labels = {(family, _line(i)) for family, found in operations.items() for i in found}
    strays: dict[str, list[Instruction]] = defaultdict(list)
    claimed = set()
    for i in (i for c in costs.runs for i in c.instructions):
        is_matmul_call = i.opcode == "custom-call" and _is_matmul(i)
        is_candidate = i.opcode in _FAMILIES or is_matmul_call or not i.metadata.stack
        if is_candidate and (family := _family(i)) in operations:
            # A library's matmul can take the label of an addition or a transpose that it absorbs.
            is_relabelled = is_matmul_call and i.metadata.primitive not in _MATMULS
            if i.metadata.stack and not is_relabelled and (family, _line(i)) in lowered_labels:
                claimed.add((family, i.op_name, i.metadata.frames[-1:]))
            else:
                strays[family].append(i)
    unclaimed = {
        family: [
            i
            for i in operations[family]
            if (family, i.op_name, i.metadata.frames[-1:]) not in claimed
        ]
        for family in strays
    }
    if not any(unclaimed.values()):
        return {}

    stray_set = {i for found in strays.values() for i in found}
    labelled = (i for i in module.all_instructions() if i.opcode not in _NO_WORK)
    kept = {_line(i) for i in labelled if i not in stray_set}
    candidates = {i for found in unclaimed.values() for i in found}
    flow = Dataflow(module)
    lowered_flow = Dataflow(lowered, {i for i in lowered.all_instructions() if _hides_its_body(i)})

    def fingerprint(i: Instruction, size: int | None, flow: Dataflow) -> _Fingerprint:
        def is_landmark(n: Instruction) -> bool:
            is_lost = n in stray_set or n in candidates or n.opcode == "constant"
            return not is_lost and bool(n.metadata.stack) and _line(n) in kept

        def name(place: Place) -> Hashable:
            n = place[0]
            is_line = flow.is_operation(n) and is_landmark(n)
            return _line(n) if is_line else n.literal if n.opcode == "parameter" else "result"

        before, after = flow.upstream((i, ()), is_landmark), flow.downstream((i, ()), is_landmark)
        return _Fingerprint(
            size, frozenset(map(name, before)), frozenset(map(name, after)) or frozenset(["result"])
        )

    partitions = min([*integers_in(module.attributes.get("num_partitions", "1")), MOST_DEVICES])
    matches: dict[Instruction, Match] = {}
    for family, found in strays.items():
        by_fingerprint: dict[_Fingerprint, list[Instruction]] = defaultdict(list)
        for i in unclaimed[family]:
            by_fingerprint[fingerprint(i, operations[family][i], lowered_flow)].append(i)
        groups: dict[_Fingerprint, list[Instruction]] = defaultdict(list)
        for i in found if by_fingerprint else ():
            groups[fingerprint(i, _size(i, costs), flow)].append(i)
        for of_the_group, group in groups.items():
            matches.update(_match_group(of_the_group, group, by_fingerprint, partitions))
    return matches


def _match_group(
    fingerprint: _Fingerprint,
    group: Sequence[Instruction],
    by_fingerprint: dict[_Fingerprint, list[Instruction]],
    partitions: int,
) -> Iterator[tuple[Instruction, Match]]:
    def likeness(other: _Fingerprint) -> tuple[float, bool]:
        overlap = _overlap(fingerprint.before, other.before) + _overlap(
            fingerprint.after, other.after
        )
        return overlap + (fingerprint.size == other.size) / 2, fingerprint.size == other.size

    first = group[0]
    if first.metadata.stack or _family(first) == "matmul":
        # A label is overruled only by work of the very same size, or by one device's part of that.
        wholes = {
            n * (fingerprint.size or 0) for n in range(1, partitions + 1) if partitions % n == 0
        }
        fitting = [other for other in by_fingerprint if (other.size or 0) in wholes]
    elif first.op_name:
        fitting = list(by_fingerprint)
    else:
        fitting = [
            other
            for other in by_fingerprint
            if other.before & fingerprint.before and other.after & fingerprint.after
        ]
    if first.metadata.stack:
        fitting = [other for other in fitting if other.before & fingerprint.before]
    best = max(map(likeness, fitting), default=None)
    tied = [i for other in fitting if likeness(other) == best for i in by_fingerprint[other]]
    is_certain = len({_line(i) for i in tied}) == 1
    # Alike operations, as in the layers of a model, come in the same order in both programs.
    for n, stray in enumerate(group if tied else ()):
        yield stray, Match(tied[n * len(tied) // len(group)], is_certain)


def _operations_by_family(
    lowered: Module, costs: Costs
) -> dict[str, dict[Instruction, int | None]]:
    """The lowered instructions that have a line and do the work of a family, with its size."""
    found: dict[str, dict[Instruction, int | None]] = defaultdict(dict)
    for i in (i for c in costs.runs for i in c.instructions if i.metadata.stack):
        if i.opcode in _FAMILIES:
            found[_FAMILIES[i.opcode]][i] = _size(i, costs)
        elif _hides_its_body(i):
            bodies = (c for c in reachable_from(i.called[0]) if c in costs.runs)
            for inner in (n for body in bodies for n in body.instructions):
                for family in filter(None, {_family(inner), _bare_name(inner)}):
                    found[family][i] = _size(inner, costs)
    return found


def _hides_its_body(i: Instruction) -> bool:
    """Whether it calls one of JAX's own functions, which have no lines."""
    if i.opcode != "call" or not i.metadata.stack or not i.called:
        return False
    return not any(n.metadata.stack for n in i.called[0].instructions)


def _family(i: Instruction) -> str | None:
    # XLA splits a long `reduce` into strided windows, which belong with the `reduce` after them.
    if not i.op_name and "stride=" in i.attributes.get("window", ""):
        return None
    return "matmul" if _is_matmul(i) else _FAMILIES.get(i.opcode) or _bare_name(i)


def _is_matmul(i: Instruction) -> bool:
    return i.opcode in ("dot", "convolution") or (is_cublas_or_cudnn(i) and kind_of(i) == "matmul")


def _bare_name(i: Instruction) -> str | None:
    """The primitive of an instruction that has a name but no line."""
    return i.metadata.primitive if i.op_name and i.opcode not in _NO_WORK else None


def _line(i: Instruction) -> Hashable:
    return i.metadata.frames[-1].location if i.metadata.frames else None


def _size(i: Instruction, costs: Costs) -> int | None:
    """A matmul keeps its FLOPs however XLA rearranges it."""
    return costs.exclusive.get(i, NOTHING).flops if _is_matmul(i) else i.shape.size


def _overlap(a: frozenset[Hashable], b: frozenset[Hashable]) -> float:
    return len(a & b) / max(len(a | b), 1)
