import pytest
from support.kernel import Kernel

PRELUDE = """\
%reset -f
%load_ext hloviz_nb
import functools, gc, jax, jax.numpy as jnp
from hloviz_nb import show_hlo, compile_hlo
gc.freeze()  # or each reset would walk all of JAX
x = jnp.ones((2, 3))
runs = []
@jax.jit
def double(a):
    return a * 2
"""


@pytest.fixture(scope="session")
def shared_kernel():
    with Kernel() as kernel:
        yield kernel


@pytest.fixture
def kernel(shared_kernel, gc_thresholds):
    shared_kernel.ok(f"{PRELUDE}gc.set_threshold{gc_thresholds}")
    return shared_kernel
