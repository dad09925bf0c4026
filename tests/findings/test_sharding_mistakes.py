"""Each mistake is found on its line, and its remedy saves about what the finding says."""

import jax
import pytest
from support.helpers import line_with, run_on_devices

pytestmark = pytest.mark.slow
needs_true_lines = pytest.mark.skipif(
    jax.__version_info__[:2] == (0, 8), reason="this JAX mixes up the lines of a sharded program"
)
marks_gradients = pytest.mark.skipif(
    jax.__version_info__ < (0, 7), reason="this JAX marks no backward pass"
)


@pytest.fixture(scope="module")
def results():
    return run_on_devices("sharding_mistakes.py", 8)


@needs_true_lines
@pytest.mark.parametrize(
    ("name", "rule", "code", "words", "saved"),
    [
        ("split", "resharding", "jnp.split", "cuts f32[4096,2048] along axis 1", "seconds"),
        ("merge", "resharding", ".reshape(", "merges axis 2 of f32[1024,16,128]", "seconds"),
        ("divide", "resharding", ".reshape(", "size 3, which 4 devices cannot share", "seconds"),
        ("cumsum", "resharding", "jnp.cumsum", "is sharded over `model`", "seconds"),
        ("noise", "repeated-work", "noise @ w", "all 8 devices do the same work", "seconds"),
        pytest.param(
            *("state", "replicated-state", "", "`state['mu']['w']`, though", "memory_bytes"),
            marks=marks_gradients,
        ),
        ("time", "lost-sharding", "lax.scan", "all do the same work. Shard another", "seconds"),
    ],
)
def test_a_mistake_and_its_remedy(results, name, rule, code, words, saved):
    slow, mended = results[name]
    [warning] = slow["warnings"]
    assert warning["rule"] == rule
    assert mended["warnings"] == []
    assert code in (warning["line"] or "")
    assert words in warning["message"]
    assert warning[saved] == pytest.approx(slow[saved] - mended[saved], rel=0.6)


def test_look_alikes(results):
    found = {name: result["warnings"] for name, result in results["look-alikes"].items()}
    assert found == {name: [] for name in found}


@needs_true_lines
def test_a_scan_that_gathers_its_weights_repeats_no_work(results):
    [warning] = results["stacked layers"]["warnings"]
    assert "gathers all of f32[8,1024,1024] (32 MiB). Shard another" in warning["message"]


@needs_true_lines
def test_a_sharded_matmul_that_xla_rewrote_keeps_its_line(results):
    row = results["heaviest line"]
    assert row["line"] == line_with("products = ", row["file"])
    assert not row["line_is_inferred"]


@marks_gradients
def test_it_is_no_mistake_to_shard_only_the_state(results):
    assert results["only the state"]["warnings"] == []
    assert "update of p/w" in results["only the state"]["moves"]
