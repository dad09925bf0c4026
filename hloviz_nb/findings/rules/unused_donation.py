"""Finds donated arguments that are not aliased to a result, or whose alias saves nothing."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

from ...analysis.memory.aliases import aliases_in, donors_in, result_at
from ...analysis.program_analysis import StageAnalysis
from ...compilation.call import Donation
from ...compilation.stages import OPTIMIZED
from ...ir.module import Instruction, Module
from ...support.units import format_bytes
from ..finding import LARGE, Finding
from ..patterns import argument_name, is_plain_copy, line_of, listed, parameter_name, size_of

STAGES = (OPTIMIZED,)
REMEDY = "return the same shape and type, or do not donate"

_NEGLIGIBLE_RATIO = 10
"""Copies are not reported if the aliased results are over this many times their size."""
_NEARLY_ALL = 0.9


def check(analysis: StageAnalysis) -> Iterator[Finding]:
    yield from _not_aliased(analysis, analysis.module)
    yield from _saving_nothing(analysis, analysis.module)


def _not_aliased(analysis: StageAnalysis, module: Module) -> Iterator[Finding]:
    parameters = module.entry.parameters
    aliased = {alias.parameter for alias in aliases_in(module)}
    # A loaded file has no trace, and shows only the donations that JAX left for XLA to match.
    requested = analysis.compilation.call.donations or [
        Donation("", size_of(parameters[n]), n) for n in donors_in(module)
    ]
    unread = [donation for donation in requested if donation.parameter is None]
    if unread:
        yield _finding(
            [donation.name for donation in unread],
            sum(donation.nbytes for donation in unread),
            "it is never read, so JAX drops it. Leave it out of the call, or pass "
            "`keep_unused=True` to `jax.jit` if a result is to be written there.",
        )
    numbers = [donation.parameter for donation in requested if donation.parameter is not None]
    unmatched = [p for n in numbers if int((p := parameters[n]).literal or 0) not in aliased]
    if unmatched:
        yield _finding(
            list(map(parameter_name, unmatched)),
            sum(map(size_of, unmatched)),
            "no result of the same shape, type and sharding is left to take that memory. "
            "Return the new value in the form of the old, or do not donate it.",
            unmatched,
        )


def _finding(
    names: list[str], nbytes: int, why: str, parameters: Sequence[Instruction] = ()
) -> Finding:
    return Finding(
        "warning" if nbytes >= LARGE else "note",
        f"Donating {listed(names)} ({format_bytes(nbytes)}) saves nothing: {why}",
        parameters,
        saves={"memory_bytes": nbytes} if nbytes >= LARGE else {},
    )


def _saving_nothing(analysis: StageAnalysis, module: Module) -> Iterator[Finding]:
    parameters = module.entry.parameters
    pairs = [(parameters[a.parameter], result_at(module, a.output)) for a in aliases_in(module)]
    copied = [
        (parameter, result)
        for parameter, result in pairs
        if is_plain_copy(result)
        and result.operands[0].opcode not in ("parameter", "constant")
        and size_of(result) >= LARGE
    ]
    # An argument is donated as a whole, so it is reported only if nearly all of it is copied.
    # Otherwise its other arrays may well gain from the donation.
    donated, lost = (Counter[str]() for _ in range(2))
    for parameter, result in pairs:
        donated[argument_name(parameter)] += size_of(result)
    for parameter, result in copied:
        lost[argument_name(parameter)] += size_of(result)
    copied = [
        (parameter, result)
        for parameter, result in copied
        if lost[argument_name(parameter)] >= _NEARLY_ALL * donated[argument_name(parameter)]
    ]
    nbytes = sum(size_of(result) for _, result in copied)
    if nbytes and nbytes * _NEGLIGIBLE_RATIO >= donated.total():
        names = listed([parameter_name(parameter) for parameter, _ in copied])
        is_stacked = any(o.opcode == "while" for o in copied[0][1].operands[0].operands)
        copying = sum(analysis.time_shares.by_kernel[result] for _, result in copied)
        why = (
            "little: a loop reads the old value while it builds the new one, which XLA then copies "
            "in. Put it in the loop's carry, and update it there."
            if is_stacked
            else "nothing: the old value is still read while the result is computed, so XLA "
            "computes it aside and then copies it in. Do not donate it, which spares that copy."
        )
        yield Finding(
            "warning",
            f"Donating {names} ({format_bytes(nbytes)}) saves {why}",
            [i for pair in copied for i in pair],
            line_of(analysis, copied[0][1].operands[0]),
            # Without the donation, the result takes the memory that the copy's source did.
            saves={"memory_bytes": nbytes} if is_stacked else {"seconds": copying},
        )
