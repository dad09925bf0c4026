"""What an instruction is called: its title, kind and scope, and its layout in words."""

import jax.numpy as jnp
import pytest
from support.helpers import program_of
from workloads import f32

from hloviz_nb import compile_hlo
from hloviz_nb.analysis.instructions.arguments import short_names
from hloviz_nb.analysis.instructions.kinds import kind_of, title_of
from hloviz_nb.analysis.instructions.layouts import explain_layout
from hloviz_nb.analysis.instructions.scopes import Scope, scope_of
from hloviz_nb.ir.shape import Shape


def test_parameters_get_short_names_that_still_differ():
    attention = "MultiHeadDotProductAttention_0"
    names = [f"params['Block_{n}']['{attention}']['query']['bias']" for n in range(2)]
    assert short_names([*names, "x", "p['w']"]) == [
        *["Block_0/query/bias", "Block_1/query/bias", "x", "p/w"]
    ]
    needed = [f"params['AVeryLongLayerName_{n}']['bias']" for n in range(2)]
    assert short_names(needed) == ["AVeryLongLayerName_0/bias", "AVeryLongLayerName_1/bias"]


def test_work_hoisted_out_of_a_loop_stays_in_the_scope_around_the_loop():
    assert scope_of("jit(f)/decoder/while/body/layer/mul") == Scope(("decoder", "layer"))


@pytest.mark.parametrize(
    ("op_name", "scope"),
    [
        ("jit(f)/transpose(jvp(layer_0))/attn/dot_general", Scope(("layer_0", "attn"), "backward")),
        ("jit(f)/jit(main)/jvp(a/b)/jit(relu)/max", Scope(("a", "b"), "forward")),
        ("jit(f)/outer/while/body/closed_call/cell/ij,j->i/dot_general", Scope(("cell",))),
        ("jit(f)/transpose(jvp(a))/b/jvp(a)/b/neg", Scope(("a", "b"), "backward")),
        ("jit(f)/vmap(a)/mul;jit(f)/b/add", Scope(("a",))),
        ("jit(f)/drop/jit(_threefry_split)/earlier/xor", Scope(("drop",))),
        ("params['mlp/~/linear']['w']", None),
    ],
)
def test_scopes(op_name, scope):
    assert scope_of(op_name, within_body=True) == scope


def test_a_fusion_says_what_it_does():
    module = compile_hlo(lambda x: jnp.tanh(jnp.exp(x)), f32(8)).module
    assert (title_of(module.entry.root), kind_of(module.entry.root)) == (
        "exp · tanh",
        "elementwise",
    )
    entry = program_of("einsum_sin").module.entry
    assert [title_of(i) for i in entry.instructions if kind_of(i) == "matmul"] == ["dot"]


def test_a_loop_says_how_often_it_runs():
    loops = [i for i in program_of("scan_rnn").module.all_instructions() if i.opcode == "while"]
    assert [title_of(loop) for loop in loops] == ["while ×20", "while ×20"]


@pytest.mark.parametrize(
    ("shape", "nbytes", "words"),
    [
        ("f32[8,4]{1,0}", 128, "Row-major: dimension 1 (size 4) is contiguous."),
        ("c64[8,4]{0,1}", 256, "Column-major: dimension 0 (size 8) is contiguous."),
        ("pred[2,3,4]{1,0,2}", 24, "Permuted: dimension 1 (size 3) is contiguous"),
        ("bf16[8,4]{1,0:T(8,128)(2,1)S(1)}", 64, "8×128, then 2×1, padded to fill them. Kept in"),
        ("s4[6]{0:E(4)}", 3, "Each element takes 4 bits."),
        ("f32[?]{0}", None, "One contiguous run."),
    ],
)
def test_shapes_in_words(shape, nbytes, words):
    assert Shape.parse(shape).nbytes == nbytes
    assert words in explain_layout(Shape.parse(shape))
