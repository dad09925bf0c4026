"""What a packed document holds."""

import os
import subprocess
import sys

import jax.numpy as jnp
import pytest
from support.helpers import FIXTURES, stage_of

from hloviz_nb import compile_hlo
from hloviz_nb.document.parts import passes

PACK = """import sys, hloviz_nb, hloviz_nb.document.packing as packing
sys.stdout.buffer.write(packing.pack_document([hloviz_nb.load_hlo(sys.argv[1])._compilation]))"""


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
