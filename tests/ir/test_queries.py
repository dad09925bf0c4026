import io
import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jaxlib import _jax
from support.helpers import FIXTURES, documents_in, program_of

from hloviz_nb import HloError, compile_hlo, load_hlo
from hloviz_nb.cli import main
from hloviz_nb.xla.private.bindings import hlo

FILE = str(FIXTURES / "queries.hlo")
VECTORS = json.loads((FIXTURES / "queries.json").read_text())


@pytest.mark.parametrize("vector", VECTORS, ids=lambda v: f"{v['query']}{v['args']}")
def test_the_vectors_that_also_check_the_viewer(vector):
    found = getattr(load_hlo(FILE).module, vector["query"])(*vector["args"])
    lines = found.rstrip().split("\n") if isinstance(found, str) else [i.name for i in found]
    assert lines == vector["expected"]


def run_with_xla(text, *args):
    proto = hlo.hlo_module_from_text(text).as_serialized_hlo_module_proto()
    computation = (getattr(hlo, "XlaComputation", None) or _jax.XlaComputation)(proto)
    device = jax.devices()[0]
    module = _jax.mlir.xla_computation_to_mlir_module(computation)
    executable = device.client.compile_and_load(
        module, _jax.DeviceList((device,)), _jax.CompileOptions()
    )
    return executable.execute([jnp.asarray(arg) for arg in args])


def test_xla_compiles_an_extract_and_it_computes_that_part():
    x = np.arange(6, dtype="f4").reshape(2, 3)
    module = load_hlo(compile_hlo(lambda x: jnp.cos(jnp.sin(x).sum(0)), x).text("lowered")).module
    [total] = module.search("opcode:reduce")
    [whole], [part] = (
        run_with_xla(module.extract(total, height), *args)
        for height, args in [(None, [x]), (0, [x, np.float32(1)])]
    )
    np.testing.assert_allclose(whole, np.sin(x).sum(0), rtol=1e-5)
    np.testing.assert_allclose(part, x.sum(0) + 1)


@pytest.mark.parametrize("stage", ["lowered", "optimized"])
def test_xla_parses_the_extract_of_every_instruction(stage):
    module = load_hlo(program_of("scan_rnn").text(stage)).module
    for n, instruction in enumerate(module.all_instructions()):
        parsed = hlo.hlo_module_from_text(module.extract(instruction, [None, 0, 2][n % 3]))
        assert f"ROOT %{instruction.name} = {instruction.shape}" in parsed.to_string()


@pytest.mark.parametrize("name", ["attention", "callback"])
def test_the_end_of_an_asynchronous_pair_is_extracted_with_its_start(name):
    module = load_hlo(FIXTURES / f"tpu_v5e_jax0.10_{name}.hlo").module
    ends = module.search("opcode:-done")
    assert ends
    for end in ends:
        parsed = hlo.hlo_module_from_text(module.extract(end, 0))
        assert f" {end.operands[0].opcode}(" in parsed.to_string()


def test_an_instruction_of_another_module_is_refused():
    module, other = load_hlo(FILE).module, load_hlo(FILE).module
    with pytest.raises(HloError, match="belongs to another module"):
        module.extract(other.entry.root)


def test_a_name_that_repeats():
    text = "x {\na = f32[] parameter(0)\nx = f32[] sine(a)\n}\nENTRY m {\nx = f32[] constant(0)\n}"
    module = load_hlo(text).module
    inner = module.computations[0]
    assert module.find("x") is module.entry.root
    assert (module.find("x:"), module.find("x:x")) == (inner, inner.root)
    assert module.paths("a", "x") == inner.instructions


@pytest.mark.parametrize(
    ("query", "args", "message"),
    [
        ("ancestors", ["jion"], "Did you mean 'join'"),
        ("ancestors", ["sum"], "is a computation"),
        ("neighbourhood", ["join", -1], "0 or more"),
        ("search", ["/(/"], "no regular expression"),
    ],
)
def test_bad_queries(query, args, message):
    with pytest.raises(HloError, match=message):
        getattr(load_hlo(FILE).module, query)(*args)


@pytest.mark.parametrize(
    ("arguments", "names"),
    [
        ([FILE, "%JOIN", "1"], "left far join total"),
        ([FILE, "join 9 / left far"], "zero left far join total out"),
        ([FILE, "sum"], "a b c"),
        (["sum", "--hlo_text", FILE, "1"], "a b c"),
        ([FILE, "allpaths", "join", "x", "3"], "x left join"),
        ([FILE, "descendants", "total"], "total out"),
        ([f"--hlo_text={FILE}", "list", "op_type", "reduce"], "total other"),
        (["--hlo_snapshot", FILE, "list", "ight"], "right"),
    ],
)
def test_commands(arguments, names, capsys):
    assert main(["query", *arguments]) == 0
    assert [line.split()[0] for line in capsys.readouterr().out.splitlines()] == [
        f"%{n}" for n in names.split()
    ]


def test_the_prompt_outlives_mistakes(monkeypatch, capsys, tmp_path):
    lines = [
        "list computations",
        "nope",
        "extract",
        "",
        "info total",
        "info SUM",
        "backend_config on",
        "far 1",
        "quit",
        "help",
    ]
    monkeypatch.setattr("sys.stdin", io.StringIO("\n".join(lines)))
    assert main(["query", FILE, "-o", str(tmp_path / "a.html")]) == 1
    out, errors = capsys.readouterr()
    words = " ".join(out.split())
    for text in (
        "main (entry) sum",
        "operands: join f32[16]{0} zero f32[]",
        "called by: total, other",
        "backend_config is on",
    ):
        assert text in words
    assert ("allpaths" in out, errors.count("\n")) == (False, 2)
    assert len(documents_in((tmp_path / "a.html").read_text())) == 1
    assert main(["query", FILE, "nope"]) == 1


def test_search_takes_a_line_and_a_shape_with_spaces():
    module = load_hlo("""ENTRY e {
      x = f32[32,256] parameter(0)
      a = f32[32,256] sine(x), metadata={source_file="/b/net.py" source_line=47}
      ROOT b = f32[8192] reshape(a), metadata={source_file="/b/net.py" source_line=470}
    }""").module
    assert [i.name for i in module.search("net.py:47")] == ["a"]
    assert [i.name for i in module.search("f32[32, 256]")] == ["x", "a"]


def test_an_expression_that_would_backtrack_for_ever_is_refused():
    module = load_hlo(f"ENTRY e {{\n {'a' * 60}bx = f32[] parameter(0)\n}}").module
    with pytest.raises(HloError, match="takes too long"):
        module.search("/^(a|aa|a?a)+x/")
