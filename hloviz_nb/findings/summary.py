"""Sums a program up: what bounds it, where its time and memory go, and what is best to change."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from functools import cache
from operator import attrgetter
from typing import Literal, NamedTuple

from ..analysis.cost.chips import Chip
from ..analysis.cost.compile_cost import SLOW_COMPILE_SECONDS
from ..analysis.cost.estimate import Bound
from ..analysis.cost.model import NOTHING
from ..analysis.cost.time_shares import Part, TimeShares
from ..analysis.instructions.kinds import title_of
from ..analysis.instructions.scopes import function_name, scope_in
from ..analysis.memory.purposes import Purpose, bytes_by_purpose
from ..analysis.program_analysis import ProgramAnalysis, StageAnalysis
from ..compilation.stages import LOWERED
from ..ir.metadata import Metadata, Source, is_library_file
from ..ir.module import Instruction
from ..printable import printable
from ..support.units import counted, format_bytes, format_seconds
from .finding import LARGE, Finding
from .patterns import listed
from .run import all_rules, find_all, rules_not_run
from .weighing import describe_gain

Topic = Literal["time", "memory", "compile", "change"]
Basis = Literal["measured", "estimated", "from XLA"]
_Step = tuple[Metadata | None, str]
"""An origin, and the title of a kernel that it has a share in."""

_RUNS_IN_A_SLOW_COMPILE = 1000
_LINES_NAMED = 2
_SCRATCH_WORTH_NAMING = 0.1
_PREALLOCATED = 0.75
"""The share of a GPU's memory that JAX takes by default."""
_PURPOSES: dict[Purpose, str] = {
    "argument": "arguments",
    "result": "results",
    "intermediate": "intermediates",
    "saved for backward": "saved for the backward pass",
}


class Claim(NamedTuple):
    """One sentence of a summary, with its evidence."""

    topic: Topic
    text: str
    """One statement, with backticks around code."""
    basis: Basis
    instruction: Instruction | None = None
    """The evidence, in the most compiled stage."""
    source: Source | None = None

    def __str__(self) -> str:
        return f"{self.text} [{self.basis}]"


class _Work(NamedTuple):
    """A piece of work, as the user would name it."""

    name: str
    line: str | None = None
    is_in_a_library: bool = False

    def describe(self, *, is_most: bool) -> str:
        """A phrase for it. ``is_most`` says whether it takes half or more of its line's time."""
        if self.line is None:
            return f"`{self.name}`"
        if self.is_in_a_library:
            return f"`{self.name}`, called from {self.line}"
        return f"{self.line}, {'mostly' if is_most else 'led by'} `{self.name}`"


def summarise(program: ProgramAnalysis) -> list[Claim]:
    """Two to four sentences. There are none for a program that has only text."""
    return program.compilation.cached(Claim, lambda: _summarise(program))


def _summarise(program: ProgramAnalysis) -> list[Claim]:
    if (last := program.last) is None:
        return []
    findings = find_all(program)
    claims = [
        _time(last),
        _compile(program, last, findings),
        _memory(last),
        _change(last, findings, _limits(program, findings)),
    ]
    return [claim._replace(text=printable(claim.text)) for claim in claims if claim]


def _time(analysis: StageAnalysis) -> Claim:
    time_shares, costs = analysis.time_shares, analysis.breakdown.costs
    basis: Basis = "measured" if time_shares.is_measured else "estimated"
    if not time_shares.by_kernel or not time_shares.total:
        return Claim("time", "The program does no work.", basis)
    bound = max(time_shares.by_bound, key=time_shares.by_bound.__getitem__)
    taken = format_seconds(time_shares.total)
    if not time_shares.is_measured:
        about = "about" if costs.total.is_complete else "at least"
        taken = f"{about} {taken} on {analysis.estimate.chip.name}"
    before = "" if analysis.stage.has_kernels else " before XLA optimizes it"

    work, seconds, top = _slowest_place(time_shares)
    share = seconds / time_shares.total
    limit = f"bound by {bound}{_share_of_peak(analysis, bound)}"
    unknown = (
        s
        for i, s in time_shares.by_kernel.items()
        if not costs.inclusive.get(i, NOTHING).is_complete
    )
    if (
        time_shares.is_measured
        and bound == "memory traffic"
        and 2 * sum(unknown) > time_shares.total
    ):
        limit = "mostly in calls whose arithmetic is unknown"
    text = f"A run takes {taken}{before}, {limit}; "
    text += f"{_percent(share)} goes to {work}."
    return Claim("time", text, basis, top.kernel, top.origin.source if top.origin else None)


def _slowest_place(time_shares: TimeShares) -> tuple[str, float, Part]:
    """The place that takes the most time: a phrase for it, its seconds, and its longest part."""
    title_for = cache(title_of)  # a large fusion has thousands of parts
    sums: dict[_Step, float] = defaultdict(float)
    longest: dict[_Step, Part] = {}
    for part in time_shares.parts(_candidate_origins(time_shares)):
        step = part.origin, title_for(part.kernel)
        sums[step] += part.seconds
        if part.seconds > longest.setdefault(step, part).seconds:
            longest[step] = part

    def slowest(steps: Iterable[_Step], key: Callable[[_Step], object]) -> list[_Step]:
        groups = defaultdict(list)
        for step in steps:
            groups[key(step)].append(step)
        return max(groups.values(), key=seconds_of)

    def seconds_of(steps: list[_Step]) -> float:
        return sum(map(sums.__getitem__, steps))

    place = slowest(sums, lambda step: _place_of(step[0]) or step[1])
    steps = slowest(place, lambda step: _work(*step))
    work = _work(*steps[0]).describe(is_most=2 * seconds_of(steps) >= seconds_of(place))
    return work, seconds_of(place), max(map(longest.__getitem__, steps), key=attrgetter("seconds"))


def _candidate_origins(time_shares: TimeShares) -> set[Metadata | None]:
    """The origins in the slowest place, and those that have neither a line nor a scope."""
    seconds = time_shares.by_origin()
    places = defaultdict(list)
    for origin in seconds:
        places[_place_of(origin) or None].append(origin)
    placeless = places.pop(None, [])
    slowest = max(
        places.values(), key=lambda found: sum(map(seconds.__getitem__, found)), default=[]
    )
    return {*slowest, *placeless}


def _share_of_peak(analysis: StageAnalysis, bound: Bound) -> str:
    """A clause on how near a measured run came to the chip's bandwidth or 16-bit matmul rate."""
    chip, work = analysis.estimate.chip, analysis.breakdown.costs.total
    if not analysis.time_shares.is_measured or not chip.memory or not work.is_complete:
        return ""
    what, ideal = (
        ("bandwidth", work.bytes_accessed / chip.bandwidth)
        if bound == "memory traffic"
        else ("FLOP/s", work.flops / chip.matrix_flops)
    )
    share = ideal / analysis.time_shares.total
    return (
        f", at {_percent(share) if share >= 0.01 else 'under 1%'} of the {chip.name}'s peak {what}"
    )


def describe_fit(nbytes: int, chip: Chip) -> str:
    """A clause that says whether so many bytes fit in the chip. Empty for a typical chip."""
    if chip.memory is None:
        return ""
    margin, held = chip.memory - nbytes, f"the {chip.name}'s {format_bytes(chip.memory)}"
    if margin < 0:
        return f" and does not fit: {format_bytes(-margin)} over {held}"
    needs_more = chip.platform == "gpu" and nbytes > _PREALLOCATED * chip.memory
    advice = " if you raise `XLA_PYTHON_CLIENT_MEM_FRACTION`" if needs_more else ""
    return f" and fits in {held}{advice}, with {format_bytes(margin)} to spare"


def _place_of(origin: Metadata | None) -> object:
    """The innermost line, so that a library's layers are told apart. Without one, the scope."""
    if origin and (inner := origin.innermost):
        return origin.source, (inner.function or inner.line) if origin.library_file else None
    return scope_in(origin).path


def _work(origin: Metadata | None, title: str) -> _Work:
    if not origin or not origin.source:
        return _Work("/".join(scope_in(origin).path) or title)
    inner = origin.innermost or origin.source
    name = function_name(inner) if origin.library_file and inner.function else None
    # A guess is a neighbour's origin, so its call may not be what the kernel does.
    name = name or (origin.calls[-1] if origin.calls and not origin.is_guess else title)
    return _Work(name, _line(origin), origin.library_file is not None)


def _line(origin: Metadata) -> str:
    assert origin.source is not None
    return origin.source.place + (" (a guess)" if origin.is_guess else "")


def _compile(
    program: ProgramAnalysis, last: StageAnalysis, findings: list[Finding]
) -> Claim | None:
    time = last.compile_cost.measured
    is_warned = any(
        f.severity == "warning" and f.gain and f.gain.resource == "compile time" for f in findings
    )
    if time is None or not (
        is_warned
        or time.total >= max(SLOW_COMPILE_SECONDS, _RUNS_IN_A_SLOW_COMPILE * last.time_shares.total)
    ):
        return None
    phases = {"tracing": time.tracing, "lowering": time.lowering, "XLA": time.compiling}
    parts = ", ".join(f"{name} {format_seconds(s)}" for name, s in phases.items() if s)
    if by_pass := last.compilation.compile_time.by_pass:
        slowest = max(by_pass, key=by_pass.__getitem__)
        parts += f", with {format_seconds(by_pass[slowest])} in the pass `{slowest}`"
    module = program.stages.get(LOWERED, last).module
    sources = filter(None, (i.source for i in module.all_instructions()))
    lines = Counter(source for source in sources if not is_library_file(source.file))
    most = lines.most_common(_LINES_NAMED)
    made = " and ".join(f"{source.place} ({count:,})" for source, count in most)
    text = f"Compiling took {format_seconds(time.total)} ({parts})"
    text += f"; the most instructions come from {made}." if made else "."
    return Claim("compile", text, "measured", source=most[0][0] if most else None)


def _memory(analysis: StageAnalysis) -> Claim | None:
    footprint, scratch = analysis.footprint, analysis.scratch
    if not analysis.stage.has_buffers or not analysis.buffers:
        return None
    basis: Basis = "estimated" if footprint.is_estimated else "from XLA"
    text = f"Memory peaks at {format_bytes(footprint.totals.total)}"
    text += describe_fit(footprint.totals.total, analysis.estimate.chip)
    if scratch and scratch.is_likely and scratch.nbytes > footprint.totals.total:
        origin = scratch.origin if scratch.origin and scratch.origin.source else None
        text += f", and a library kernel may take {format_bytes(scratch.nbytes)} more"
        text += f" for {_line(origin)}." if origin else "."
        return Claim("memory", text, "estimated", scratch.kernel, origin.source if origin else None)
    purpose, nbytes = bytes_by_purpose(analysis.buffers)[0]
    alike = [b for b in analysis.buffers if b.purpose == purpose]
    sums: Counter[object] = Counter()
    for b in alike:
        sums[b.argument or (b.origin and b.origin.source)] += b.buffer.size
    top = max(
        alike, key=lambda b: (sums[b.argument or (b.origin and b.origin.source)], b.buffer.size)
    )
    total, arguments = footprint.totals.total, footprint.totals.arguments
    if footprint.note and not footprint.is_estimated and purpose != "argument":
        # Only the totals are XLA's, so our estimate of what is live shares out the rest.
        live = sum(b.buffer.size for b in analysis.buffers if b.purpose != "argument")
        nbytes = round(nbytes / live * max(total - arguments, 0))
    text += f"; {_percent(nbytes / total)} is {_PURPOSES.get(purpose, purpose)}"
    source = top.origin.source if top.origin else None
    if top.argument:
        text += f", the largest `{top.argument}`"
    elif top.origin and source:
        text += f", the most from {_line(top.origin)}"
    if scratch and scratch.nbytes > max(_SCRATCH_WORTH_NAMING * footprint.totals.total, LARGE):
        text += f"; a library kernel may take {format_bytes(scratch.nbytes)} more"
        text += f", {format_bytes(footprint.totals.total + scratch.nbytes)} in all"
    return Claim("memory", f"{text}.", basis, top.buffer.value.writer, source)


def _change(analysis: StageAnalysis, findings: list[Finding], limits: str) -> Claim:
    best = next((f for f in findings if f.severity == "warning"), None)
    if best is None:
        text = "Nothing found" if limits else "No rule finds anything worth changing"
        if notes := sum(not f.has_failed for f in findings):
            text = f"No change is sure to pay; the findings have {counted(notes, 'note')}"
        basis: Basis = "measured" if analysis.time_shares.is_measured else "estimated"
        return Claim("change", f"{text}.{limits}", basis)
    place = f" at {best.source.place}" if best.source else ""
    place += " (a guess)" if best.line_is_inferred else ""
    saving = f", to save {describe_gain(best.gain)}" if best.gain else ""
    kernel = next(iter(best.instructions), None) if best.stage == analysis.stage.name else None
    text = f"Best change{place}: {best.remedy}{saving}.{limits}"
    return Claim("change", text, "estimated", kernel, best.source)


def _limits(program: ProgramAnalysis, findings: list[Finding]) -> str:
    """Sentences on what was not checked, each after a space. Empty if all was."""
    text = " Not all of the input was read." if program.compilation.gaps else ""
    if failed := [f.rule for f in findings if f.has_failed]:
        text += f" {listed(failed)} could not be checked."
    if not_run := rules_not_run(program):
        count = sum(map(len, not_run.values()))
        text += f" {count} of the {len(all_rules())} rules could not run without "
        text += f"{' and '.join(need.what for need in not_run)}: {next(iter(not_run)).advice}."
    return text


def _percent(share: float) -> str:
    return f"{min(share, 1):.0%}"
