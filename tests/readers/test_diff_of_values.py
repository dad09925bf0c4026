"""A diff compares every value that both inputs hold, and names those that it cannot."""

import io
import re

import numpy as np
import pytest
from jax.interpreters import mlir
from jaxlib.mlir import ir
from support.helpers import documents_in

from hloviz_nb import diff_hlo, load_hlo
from hloviz_nb.cli import main
from hloviz_nb.xla.private import bindings

WEIGHTS = np.array([-0.0, *range(1, 16)], dtype="<f4")
EDITED = np.where(WEIGHTS == 9, np.nextafter(WEIGHTS, np.float32(10)), WEIGHTS)


def stablehlo(*values):
    lines = "".join(
        f"%w{n} = stablehlo.constant {value} : tensor<16xf32>\n"
        f"%x{n + 1} = stablehlo.multiply %x{n}, %w{n} : tensor<16xf32>\n"
        for n, value in enumerate(values)
    )
    return f"""module @m {{
  func.func public @main(%x0: tensor<16xf32>) -> tensor<16xf32> {{
    {lines}return %x{len(values)} : tensor<16xf32>
  }}
}}"""


def dense(weights):
    return f"dense<{weights.tolist()}>"


def as_bytecode(weights):
    with mlir.make_ir_context():
        ir.Module.parse(stablehlo(dense(weights))).operation.write_bytecode(data := io.BytesIO())
    return data.getvalue()


def as_resource(weights):
    resources = f'builtin: {{\n w: "0x04000000{weights.tobytes().hex()}"\n}}'
    return f"{stablehlo('dense_resource<w>')}\n{{-#\ndialect_resources: {{ {resources} }}\n#-}}"


def xla_module(weights):
    return bindings.stablehlo_to_hlo(stablehlo(dense(weights)).encode())


FORMS = {
    "list": lambda weights: stablehlo(dense(weights)),
    "hex": lambda weights: stablehlo(f'dense<"0x{weights.tobytes().hex()}">'),
    "resource": as_resource,
    "bytecode": as_bytecode,
    "proto": lambda weights: xla_module(weights).as_serialized_hlo_module_proto(),
    "hlo": lambda weights: load_hlo(xla_module(weights)).text(large_constants=True),
}


@pytest.mark.slow
@pytest.mark.parametrize("form", FORMS)
def test_one_bit_of_a_weight_is_a_change(form):
    program = load_hlo(FORMS[form](WEIGHTS))
    assert repr(diff_hlo(program, xla_module(WEIGHTS))) == "No change in the lowered HLO"
    assert [change.what for change in diff_hlo(xla_module(EDITED), program).changed] == [("value",)]


@pytest.mark.slow
def test_the_command(tmp_path, capsys):
    paths = [tmp_path / "a.mlir", tmp_path / "b.mlir"]
    for path, weights in zip(paths, (WEIGHTS, EDITED), strict=True):
        path.write_text(stablehlo(dense(weights)))
    assert main(["diff", *map(str, paths)]) == 1
    assert "1 changed in the lowered HLO" in capsys.readouterr().out


@pytest.mark.slow
def test_a_value_that_is_left_out_hides_no_other():
    first = load_hlo(stablehlo("dense_resource<__elided__>", dense(WEIGHTS)))
    diff = diff_hlo(first, stablehlo(dense(WEIGHTS + 1), dense(EDITED)))
    assert [change.what for change in diff.changed] == [("value",)]
    assert "the values of 1 large constant, so those may differ" in repr(diff)
    assert diff_hlo(first, stablehlo(dense(WEIGHTS + 1), dense(WEIGHTS))).identical


def test_a_dump_that_has_protos_beside_its_texts(tmp_path):
    def dump(name, weights):
        (folder := tmp_path / name).mkdir()
        stem, module = folder / "module_0001.m.before_optimizations.txt", xla_module(weights)
        stem.write_text(module.to_string())
        stem.with_suffix(".hlo.pb").write_bytes(module.as_serialized_hlo_module_proto())
        return folder

    first = dump("a", WEIGHTS)
    assert repr(diff_hlo(first, dump("b", WEIGHTS))) == "No change in the lowered HLO"
    assert not diff_hlo(first, dump("c", EDITED)).identical


def module(name, operation="sine(x)", header=""):
    lines = f"x = f32[16] parameter(0)\n ROOT y = f32[16] {operation}"
    return f"HloModule {name}{header}\nENTRY e {{\n {lines}\n}}\n"


@pytest.mark.parametrize("operation", ["sine(x)", "cosine(x)"])
def test_every_module_has_its_stage_and_its_notes(operation, tmp_path):
    rest = module("b", header=", is_scheduled=true") + module("c", "constant({...})")
    diff = diff_hlo(module("a") + rest, module("a", operation) + rest)
    [document] = documents_in(diff.save(tmp_path / "diff.html").read_text())
    for text in (repr(diff), diff._repr_html_(), " ".join(document["programs"][0]["notes"])):
        assert "b: No change in the optimized HLO." in text
        assert re.search(r"\bc( and a)?: No change in the lowered HLO\.", text)
        assert "c: The text leaves out the values of 1 large constant" in text


def test_different_stages_are_both_named():
    diff = diff_hlo(module("a"), module("a", header=", is_scheduled=true"))
    assert "the optimized HLO, against the first's lowered HLO" in repr(diff)


def test_a_text_that_is_cut_off():
    whole = module("a").replace("}", " z = f32[16] sine(y)\n}")
    assert "Not all of the second was read" in repr(diff_hlo(module("a"), whole[:-8]))
