import gc
import weakref

import jax.numpy as jnp
import pytest
from support.kernel import Kernel

from hloviz_nb import show_hlo
from hloviz_nb.notebook.lifetime import MOST_WIDGETS_DELETED, MOST_WIDGETS_UNTRACKED

SETUP = """\
%load_ext hloviz_nb
import gc, jax, ipywidgets, hloviz_nb.render.static_view
hloviz_nb.render.static_view.can_draw = lambda: False  # the pictures would be most of the time
x = jax.numpy.ones(3)
gc.freeze()  # or each count would walk all of JAX
def alive():
    gc.collect()
    kinds = hloviz_nb.Program, hloviz_nb.Module, ipywidgets.Widget
    return [sum(issubclass(type(thing), kind) for thing in gc.get_objects()) for kind in kinds]
"""


@pytest.fixture(scope="module")
def kernel():
    with Kernel() as kernel:
        kernel.ok(SETUP)
        yield kernel


@pytest.mark.parametrize(
    "cell", ["%%hlo\n_ = jax.jit(lambda a: a + 1)(x)", "hloviz_nb.show_hlo(lambda a: a + 1, x)"]
)
def test_a_cell_that_runs_thirty_times_holds_no_more_than_after_ten(kernel, cell):
    counts = []
    for runs in (10, 20):
        for _ in range(runs):
            kernel.ok(cell, cell="one")
        for n in range(3):
            kernel.ok(str(n))  # IPython keeps the last three results
        counts.append(kernel.value("alive()"))
    assert counts[1] == counts[0]


def test_a_view_lives_while_any_cell_shows_it_and_comes_back_if_it_is_held(kernel):
    [state] = kernel.ok("view = hloviz_nb.show_hlo(jax.lax.sin, x)", cell="first").widgets
    kernel.ok("view", cell="second")
    kernel.ok("pass", cell="first")
    assert kernel.value("view.comm is not None")
    kernel.ok("pass", cell="second")
    assert kernel.value("view.comm is None, view.program.module.name") == (True, "jit_sin")
    assert state["_document"] == b""
    assert kernel.ok("view", cell="third").calls == ["sin(x: f32[3])"]


def test_only_the_views_of_the_last_deleted_cells_stay_open(kernel):
    cells = [f"deleted {n}" for n in range(MOST_WIDGETS_DELETED + 2)]
    kernel.ok("views = []")
    for cell in cells:
        kernel.ok("views.append(hloviz_nb.show_hlo(jax.lax.sin, x))", cell=cell)
    kernel.ok("views[0]._view_count = 1  # as when its cell is pasted")
    kernel.run("pass", cell="other", deleted=cells)
    assert kernel.value("[view.comm is None for view in views[:3]]") == [False, True, False]


def test_without_cell_ids_the_oldest_views_are_closed(kernel):
    count = MOST_WIDGETS_UNTRACKED + 2
    kernel.ok(f"views = [hloviz_nb.show_hlo(jax.lax.sin, x) for _ in range({count})]")
    assert kernel.value("[view.comm is None for view in views[:3]]") == [True, True, False]


def test_where_deleted_cells_are_not_reported_the_oldest_views_are_closed():
    """VS Code says which cell is running, and no more."""
    with Kernel() as kernel:
        kernel.ok(f"{SETUP}import hloviz_nb.notebook.lifetime as m; m.MOST_WIDGETS_UNTRACKED = 2")
        kernel.ok("views = []")
        for cell in "abc":
            kernel.ok("views.append(hloviz_nb.show_hlo(jax.lax.sin, x))", cell=cell)
        assert kernel.value("[view.comm is None for view in views]") == [True, False, False]


def test_a_view_holds_none_of_the_arguments():
    weights = {"w": jnp.ones((64, 64))}
    held = weakref.ref(weights["w"])
    view = show_hlo(lambda weights: weights["w"].sum(), weights, passes=True)
    del weights
    gc.collect()
    assert (held(), view.program.module.name[:4]) == (None, "jit_")
