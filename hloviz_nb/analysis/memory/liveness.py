"""Works out when each array is live, along a schedule with loops and calls inlined once."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass

from ...ir import queries
from ...ir.module import Computation, Instruction, Module
from ...ir.shape import Index, Shape
from ...ir.toposort import dependencies_first
from ..instructions.bodies import bodies_of

_REPEATS_ALWAYS_ALLOWED = 200_000
"""How many instructions and arrays may be gone through again, for a computation's later calls."""
_REPEATS_FOR_AN_INSTRUCTION = 16
_PASSES_ON = ("bitcast", "add-dependency", "opt-barrier", "domain")


@dataclass(eq=False, slots=True)
class Value:
    """One array that an instruction writes, and the steps during which it is live."""

    writer: Instruction
    index: Index
    """Its index in the writer's result, if that is a tuple."""
    shape: Shape
    start: int
    end: int
    """The last step at which it is needed."""


Arrays = dict[Index, Value]
"""The arrays in an instruction's result, by their index in it."""


def _by_element(arrays: Arrays) -> dict[str, Arrays]:
    """A tuple's arrays, by the ``index`` of the ``get-tuple-element`` that reads them."""
    elements: dict[str, Arrays] = defaultdict(dict)
    for at, value in arrays.items():
        if at:
            elements[str(at[0])][at[1:]] = value
    return elements


def _as_tuple(parts: list[Arrays], shape: Shape) -> Arrays:
    """The arrays of a tuple that is made of ``parts``.

    Only those in ``shape`` are kept, since in invalid text they could double with each line.
    """
    return {
        (n, *at): part[at]
        for n, (part, element) in enumerate(zip(parts, shape.elements, strict=False))
        for at, _ in element.arrays()
        if at in part
    }


class Liveness:
    """A module's schedule as a flat list of steps, and the steps at which each array is live."""

    def __init__(self, module: Module) -> None:
        self.steps: list[Instruction] = []
        self.values: list[Value] = []
        self.inputs: dict[Instruction, list[Arrays]] = {}
        """For each instruction that writes values, the arrays of its operands."""
        self.same_buffer: list[tuple[Value, Value]] = []
        """Values that share a buffer: a loop's state across trips, or the results of branches."""
        self.next_trip: dict[Value, Value] = {}
        """For each value that a loop starts from and changes, what its body puts in its place."""
        self.is_abridged = False
        """Whether some repeated calls count as one step, since inlining all would take too many."""
        size = sum(len(computation.instructions) for computation in module.computations)
        self._repeats_left = max(_REPEATS_ALWAYS_ALLOWED, _REPEATS_FOR_AN_INSTRUCTION * size)
        self._inlined: set[Computation] = set()
        self.arguments = [self._define(parameter) for parameter in module.entry.parameters]
        self.results = self._run(module.entry, self.arguments)
        self._use(self.results)

    def _run(self, computation: Computation, arguments: list[Arrays]) -> Arrays:
        arrays: dict[Instruction, Arrays] = {}
        elements: dict[Instruction, dict[str, Arrays]] = {}
        for i in dependencies_first(computation.instructions, queries.operands):
            inputs = [arrays[operand] for operand in i.operands]
            if i.opcode == "parameter":
                number = int(i.literal or 0)
                arrays[i] = arguments[number] if number < len(arguments) else {}
            elif i.opcode == "constant":
                arrays[i] = {}  # part of the executable
            elif i.opcode == "tuple":
                arrays[i] = _as_tuple(inputs, i.shape)
            elif i.opcode == "get-tuple-element" and inputs:
                if i.operands[0] not in elements:
                    elements[i.operands[0]] = _by_element(inputs[0])
                arrays[i] = elements[i.operands[0]][i.attributes.get("index", "")]
            elif i.opcode in _PASSES_ON and inputs:
                arrays[i] = inputs[0]
            else:
                arrays[i] = self._execute(i, inputs)
        if computation in self._inlined:
            self._repeats_left -= len(arrays) + sum(map(len, arrays.values()))
        self._inlined.add(computation)
        return arrays[computation.root]

    def _execute(self, i: Instruction, inputs: list[Arrays]) -> Arrays:
        bodies = {body.role: body for body in bodies_of(i)}
        if bodies and self._repeats_left < 0 and self._inlined.issuperset(i.called):
            bodies, self.is_abridged = {}, True
        if i.opcode == "while" and len(bodies) == 2 and inputs:
            return self._loop(
                bodies["condition"].computation, bodies["body"].computation, inputs[0]
            )
        if i.opcode == "call" and bodies:
            self._step(i, [])
            return self._run(i.called[0], inputs)
        if i.opcode == "conditional" and bodies:
            self._step(i, inputs[:1])
            return self._branch([(b.computation, b.operand or 0) for b in bodies.values()], inputs)
        self._step(i, inputs)
        self.inputs[i] = inputs
        if i.opcode.endswith(("-done", "-update")) and inputs:
            return self._finish(i, inputs[0])
        if i.opcode.endswith("-start") and i.opcode != "all-reduce-start":
            # A start's result includes its operands, which stay live until the operation is done.
            repeated = 1 if i.opcode == "copy-start" else 0
            indices = [at for at, _ in i.shape.arrays() if at[:1] == (repeated,)]
            operands = [value for part in inputs for value in part.values()]
            passed_on = dict(zip(indices, operands, strict=False))
            return self._define(i, without=passed_on) | passed_on
        return self._define(i)

    def _finish(self, done: Instruction, started: Arrays) -> Arrays:
        """The arrays that a ``-done`` or an ``-update`` passes on from its ``-start``."""
        if done.opcode.endswith("-update") or done.opcode == "all-reduce-done":
            return started
        chosen = 0 if done.opcode in ("copy-done", "recv-done") else 1
        return {at[1:]: value for at, value in started.items() if at[:1] == (chosen,)}

    def _loop(self, condition: Computation, body: Computation, state: Arrays) -> Arrays:
        self._use(self._run(condition, [state]))
        start = len(self.steps)
        result = self._run(body, [state])
        self._use(result)
        changed = {at: v for at, v in result.items() if v.start >= start and at in state}
        self._share_buffers(state, changed)
        self.next_trip |= {state[at]: value for at, value in changed.items()}
        return result

    def _branch(self, branches: list[tuple[Computation, int]], inputs: list[Arrays]) -> Arrays:
        results: list[Arrays] = []
        for computation, operand in branches:
            results.append(self._run(computation, inputs[operand : operand + 1]))
            self._use(results[-1])
            self._share_buffers(results[0], results[-1])
        return results[-1]

    def _share_buffers(self, a: Arrays, b: Arrays) -> None:
        self.same_buffer += [(a[at], b[at]) for at in b if at in a]

    def _step(self, i: Instruction, inputs: list[Arrays]) -> None:
        self.steps.append(i)
        for part in inputs:
            self._use(part)

    def _use(self, arrays: Arrays) -> None:
        """Keeps the arrays live up to the current step."""
        now = max(len(self.steps) - 1, 0)
        for value in arrays.values():
            value.end = now

    def _define(self, i: Instruction, without: Collection[Index] = ()) -> Arrays:
        now = max(len(self.steps) - 1, 0)
        arrays = {
            at: Value(i, at, shape, now, now) for at, shape in i.shape.arrays() if at not in without
        }
        self.values += arrays.values()
        return arrays
