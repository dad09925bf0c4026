"""What a packed document holds."""

import json
import os
import subprocess
import sys
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support.helpers import FIXTURES, stage_of, unpack, workload

from hloviz_nb import Program, compile_hlo, watch_compiles
from hloviz_nb.actions.compile_request import CompileRequest
from hloviz_nb.analysis.cost.breakdown import CostBreakdown
from hloviz_nb.api.load import compile_function
from hloviz_nb.compilation.backend import Backend
from hloviz_nb.compilation.stages import LOWERED
from hloviz_nb.document.packing import pack_document
from hloviz_nb.document.parts import passes

PACK = """import sys, hloviz_nb, hloviz_nb.document.packing as packing
packed = packing.pack_document(hloviz_nb.load_hlo(sys.argv[1])._run)
sys.stdout.buffer.write(packed.whole)"""


@pytest.mark.slow
def test_a_program_gives_the_same_document_in_every_run():
    """A notebook that is run again should show no change in version control."""
    path = FIXTURES / "tpu_v5e_jax0.12_scan_rnn.hlo"
    first, second = (
        subprocess.check_output(
            [sys.executable, "-c", PACK, path], env=os.environ | {"PYTHONHASHSEED": seed}
        )
        for seed in "12"
    )
    assert first == second != b""


def test_a_part_that_is_left_out_says_why(monkeypatch):
    program = compile_hlo(jnp.sin, jnp.ones(4))
    program.passes()
    monkeypatch.setattr(passes, "MOST_BYTES", 1)
    found = stage_of(program, None)
    assert found["passes"] is None
    assert [note for note in found["notes"] if note.startswith("The passes are left out. They")]


def test_the_copy_for_sharing_differs_only_in_its_paths():
    packed = pack_document(compile_hlo(lambda x: jnp.sin(x) @ x, jnp.ones((4, 4)))._run)
    whole, shared = map(unpack, packed)
    assert __file__ in json.dumps(whole["programs"])
    text = json.dumps(whole["programs"])
    for pair in whole["paths"]:
        text = text.replace(*(json.dumps(path)[1:-1] for path in pair))
    assert shared == {**whole, "paths": [], "programs": json.loads(text)}
    assert __file__ not in json.dumps(shared)


def test_a_run_has_its_compiles_once_and_may_have_no_program():
    step = jax.jit(lambda x: x - 3)
    with watch_compiles() as log:
        for size in (1, 2, 3):
            step(np.ones(size, "float32"))
    run = log._watch.run()
    document = unpack(pack_document(run).whole)
    assert [row["programs"] for row in document["run"]["compiles"]] == [[0, 1, 2]] * 3
    assert not any("compiles" in program for program in document["programs"])
    alone = unpack(pack_document(replace(run, programs=())).whole)
    assert alone["programs"] == []
    assert [finding["rule"] for finding in alone["run"]["findings"]] == ["recompile"]


def test_what_is_analysed_during_the_compile_gives_the_same_document():
    f, args = workload("mlp_step")
    requests = CompileRequest().for_view({}), CompileRequest()
    ahead, after = (compile_function(f, args, {}, request) for request in requests)
    assert CostBreakdown in ahead._compilation.stages[LOWERED]._cache
    assert CostBreakdown not in after._compilation.stages[LOWERED]._cache
    assert stage_of(ahead, "lowered")["cost"] == stage_of(after, "lowered")["cost"]


def test_what_was_analysed_for_another_chip_is_analysed_again():
    f, args = workload("einsum_sin")
    compilation = compile_function(f, args, {}, CompileRequest().for_view({}))._compilation
    on_a_gpu = Program(replace(compilation, backend=Backend("gpu", "NVIDIA H100")))
    assert stage_of(on_a_gpu, "lowered")["cost"]["chip"] == "H100"
