"""Small modules that stand for a great deal of work."""

import gzip
import json

import pytest

from hloviz_nb.document.packing import pack_document

FRAME_TABLES = """FileNames
1 "model.py"
FunctionNames
1 "f"
FileLocations
1 {file_name_id=1 function_name_id=1 line=3 end_line=3 column=1 end_column=2}
StackFrames
1 {file_location_id=1 parent_frame_id=1}
"""
_LOOP = 'while({x}), condition=more, body={c}, backend_config={{"known_trip_count":{{"n":"1"}}}}'
_START = "{y}s = ((f32[8]), f32[8]) async-start({x}), calls={c}"
CALLS = {
    "call": "{y} = f32[8] call({x}), to_apply={c}",
    "while": "{y} = f32[8] " + _LOOP,
    "conditional": "{y}i = s32[] constant(0)\n"
    " {y} = f32[8] conditional({y}i, {x}, {x}), branch_computations={{{c}, {c}}}",
    "fusion": "{y} = f32[8] fusion({x}), kind=kLoop, calls={c}",
    "async": _START + "\n {y} = f32[8] async-done({y}s)",
    "map": "{y} = f32[8] map({x}), dimensions={{0}}, to_apply={c}",
}
"""For each way to run a computation, the text in which ``y`` runs ``c`` on ``x``."""


def nested(kinds, depth, *, is_scheduled=False, has_lines=False, work="sine(p)"):
    """A module that does ``work`` 2 ** (depth - 1) times. Its levels take the ``kinds`` in turn."""

    def call(n, y, x):
        text = CALLS[kinds[n % len(kinds)]].format(y=y, x=x, c=f"c{n - 1}")
        return text + (f', metadata={{op_name="{y}" stack_frame_id=1}}' if has_lines else "")

    def computation(name, *lines):
        return "\n ".join([f"{name} {{", "p = f32[8] parameter(0)", *lines]) + "\n}\n"

    return "".join(
        [
            f"HloModule m{', is_scheduled=true' if is_scheduled else ''}\n",
            FRAME_TABLES if has_lines else "",
            computation("more", "t = pred[] constant(true)"),
            computation("c0", f"r = f32[8] {work}"),
            *(computation(f"c{n}", call(n, "a", "p"), call(n, "b", "a")) for n in range(1, depth)),
            computation("ENTRY e", call(depth, "r", "p")),
        ]
    )


def entry(*lines, before=""):
    body = "\n ".join(["p = f32[8] parameter(0)", *lines])
    return f"HloModule m, is_scheduled=true\n{before}ENTRY e {{\n {body}\n}}\n"


def use_in_every_way(program):
    """Fails if an analysis raises, or puts Infinity or NaN in its result."""
    results = [program.cost(), program.memory(), program.estimate("gpu:h100"), program.summary()]
    for result in results:
        assert str(result)
        json.dumps(result.rows(), allow_nan=False)
    json.dumps(program.collectives(), allow_nan=False)
    assert not [f.message for f in program.findings() if "could not be checked" in f.message]
    assert program.to_dot(depth=2)
    document = gzip.decompress(pack_document(program._run).whole)
    json.loads(document, parse_constant=pytest.fail)
