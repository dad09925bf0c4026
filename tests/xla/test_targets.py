"""What is done for an absent chip without its plugin. tests/extras has the rest."""

from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from hloviz_nb.xla.lowering import lower_call
from hloviz_nb.xla.tracing.calls import Call


@pytest.mark.parametrize(("platform", "words"), [("cuda", "gpu_callback"), ("tpu", ".send")])
def test_a_callback_is_lowered_for_it_and_still_runs_here(platform, words):
    f, x = jax.jit(lambda x: jax.pure_callback(np.negative, x, x)), jnp.ones(3)
    target = SimpleNamespace(name=platform, platform=platform)
    assert words in lower_call(Call(f, (x,)), print, target).lowered.as_text()
    np.testing.assert_array_equal(f(x), -x)
