"""A notebook that is run again should show no change in version control."""

import os
import subprocess
import sys

import pytest
from support.helpers import FIXTURES

PACK = """import sys, hloviz_nb, hloviz_nb.document.packing as packing
sys.stdout.buffer.write(packing.pack_document([hloviz_nb.load_hlo(sys.argv[1])._compilation]))"""


@pytest.mark.slow
def test_a_program_gives_the_same_document_in_every_run():
    path = FIXTURES / "tpu_v5e_jax0.12_scan_rnn.hlo"
    first, second = (
        subprocess.check_output(
            [sys.executable, "-c", PACK, path], env=os.environ | {"PYTHONHASHSEED": seed}
        )
        for seed in "12"
    )
    assert first == second != b""
