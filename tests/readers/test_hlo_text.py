import gzip
import inspect
import re
import subprocess
import sys
import textwrap

import jax
import jax.numpy as jnp
import pytest
from support.helpers import FIXTURES, program_of, workload, xla_modules
from support.nesting import nested

from hloviz_nb import HloError, compile_hlo, load_hlo

SMALL = """\
HloModule small

sum {
  a = f32[] parameter(0)
  b = f32[] parameter(1)
  ROOT c = f32[] add(a, b)
}

ENTRY main {
  x = f32[2,3]{0,1} parameter(0), metadata={op_name="p[\\'\\303\\251\\']" source_file="m.py" source_line=7}
  zero = f32[] constant(0)
  square = f32[2,3] multiply(f32[2,3]{0,1} %x, f32[2,3]{0,1} %x)
  ROOT total = f32[3] reduce(square, zero), dimensions={0}, to_apply=sum
}
"""  # noqa: E501


def test_the_module_is_linked_both_ways():
    module = load_hlo(SMALL).module
    x, zero, square, total = module.entry.instructions
    assert (module.name, [c.name for c in module.computations]) == ("small", ["sum", "main"])
    assert module.entry.root is total
    assert (square.operands, x.users, total.operands) == ([x, x], [square], [square, zero])
    assert total.called == (module.computations[0],)
    assert dict(total.attributes) == {"dimensions": "{0}", "to_apply": "sum"}
    assert (str(x.shape), x.shape.dims, x.shape.nbytes) == ("f32[2,3]{0,1}", (2, 3), 24)
    assert (x.op_name, x.source.file, x.source.line) == ("p['é']", "m.py", 7)
    assert (total.op_name, total.source) == (None, None)


@pytest.mark.parametrize("name", ["scan_rnn", "mixed_bag"])
def test_the_graph_is_the_one_that_xla_holds(name):
    theirs = xla_modules(*workload(name))["optimized"]
    if not hasattr(theirs.computations()[0], "instructions"):
        pytest.skip("this jaxlib does not show instructions")
    expected = {
        i.name: [operand.name for operand in i.operands()]
        for computation in theirs.computations()
        for i in computation.instructions()
    }
    ours = load_hlo(theirs).module.all_instructions()
    assert {i.name: [operand.name for operand in i.operands] for i in ours} == expected


def test_source_is_the_users_line():
    def inner(x):
        return jnp.cos(x)

    program = compile_hlo(lambda x: inner(x) + 1, 1.0)
    [cosine] = [i for i in program.module.all_instructions() if i.opcode == "cosine"]
    assert (cosine.source.file, cosine.source.line) == (
        __file__,
        inspect.getsourcelines(inner)[1] + 1,
    )
    assert "hloviz_nb" not in program.text().replace(__file__, "").replace(sys.prefix, "")


def test_escaped_scope_names_come_back():
    names = [i.op_name or "" for i in program_of("mixed_bag").module.all_instructions()]
    assert any('naïve "λ" </script>\\' in name for name in names)


@pytest.mark.parametrize(
    "data",
    [
        SMALL.encode("utf-8-sig"),
        SMALL.encode("utf-16"),
        SMALL.replace("\n", "\r\n").encode(),
        SMALL.replace("\n", "  // note\n").encode(),
        SMALL.replace(", ", ",\n    ").encode(),
        SMALL.encode("utf-16-le"),
        SMALL.encode("utf-16-be"),
        f"// caf\xe9\n{SMALL}".encode("cp1252"),
        gzip.compress(SMALL.encode()),
        textwrap.indent(SMALL, "\t").encode(),
        f"Why is this slow?\n```hlo\n{SMALL}```\nThanks, x = 3".encode(),
        f"INFO: compiling {{\nINFO: result: {SMALL}INFO: done (3 s)\n".encode(),
        textwrap.indent(SMALL, "I0102 10:11:12.131415   77 dump.cc:12] ", lambda _: True).encode(),
        "".join(f"10:{n}Z [rank0]: {s}\n" for n, s in enumerate(SMALL.split("\n"))).encode(),
        textwrap.indent(SMALL, "> ").encode(),
        f"{SMALL!r}\n".encode(),
        re.sub(r'"(.*?)"', r"“\1”", SMALL).encode(),
        SMALL.replace("\n", "\r\r\n").encode(),
    ],
    ids=[
        "bom",
        "utf-16",
        "crlf",
        "comments",
        "wrapped",
        "no-bom",
        "big-endian",
        "cp1252",
        "gzip",
        "indented",
        "fenced",
        "logged",
        "prefixed",
        "timed",
        "replied to",
        "string literal",
        "curly quotes",
        "doubled cr",
    ],
)
def test_files_as_people_save_them(data, tmp_path):
    path = tmp_path / "a {1}.txt"
    path.write_bytes(data)
    for source in (path, str(path), data):
        assert load_hlo(source).text() == load_hlo(SMALL).text()


def test_jax_stages_are_read_as_they_are():
    lowered = jax.jit(jnp.sin).lower(1.0)
    assert load_hlo(lowered).stages == ("stablehlo", "lowered")
    assert load_hlo(lowered.compile()).stages == ("optimized",)
    assert load_hlo(lowered.compile().as_text()).stages == ("optimized",)
    assert load_hlo(lowered.as_text("hlo")).stages == ("lowered",)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("reduce(square", "reduce(cube", r":13:\d+: total uses cube, which is not defined"),
        ("to_apply=sum", "to_apply=max", ":13:8: total calls max, which is not defined"),
        ("add(a, b)", "add(, )", "printed without operand names"),
        ("zero =", "x =", ":11:3: a second instruction is named x"),
        ("add(a, b)", "add(a, c)", "c depends on its own result"),
        ("add(a, b)", "call(a, b), to_apply=sum", "calls itself"),
        ("parameter(1)", "parameter(b)", ":5:22: a parameter needs its number"),
        ("f32[3]", "f32[three]", "f32.three. is not a shape"),
        ("parameter(1)", "parameter(5)", r":3:1: sum has no parameter\(1\)"),
        ("parameter(1)", "parameter(0)", r"sum has parameter\(0\) twice"),
        ("zero = f32[] constant(0)", "zero =", ":11:3: expected an instruction"),
        ("ENTRY main {", "ENTRY main", ":9:1: expected a computation"),
        ("f32[3]", "(" * 40 + ")" * 40, "brackets nest over 32 deep"),
        (SMALL, "", ":1:1: expected a computation"),
    ],
)
def test_errors_give_the_place_and_the_cause(old, new, message):
    with pytest.raises(HloError, match=message):
        load_hlo(SMALL.replace(old, new))


def test_frame_tables_may_be_double_spaced():
    text = nested(["call"], 2, has_lines=True).replace("\n", "\n\n")
    assert load_hlo(text).module.entry.root.source.line == 3


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("missing.hlo", "Cannot read missing.hlo: No such file"),
        (FIXTURES, "has no file such as module_"),
        (b"\x89PNG\r\n\x00\x00", "is not text"),
        (jnp.sin, "use compile_hlo"),
        (7, "not int"),
    ],
)
def test_other_sources_are_refused(source, message):
    with pytest.raises(HloError, match=message):
        load_hlo(source)


def test_reading_and_saving_text_imports_no_jax(tmp_path):
    code = (
        "import sys, hloviz_nb; hloviz_nb.load_hlo(sys.argv[1]).save(sys.argv[2]);"
        "print([name for name in ('jax', 'jaxlib', 'IPython') if name in sys.modules])"
    )
    command = [sys.executable, "-c", code, FIXTURES / "rare_syntax.hlo", tmp_path / "a.html"]
    assert subprocess.check_output(command, text=True) == "[]\n"
