"""Programs that each have one cause of slowness, with the same programs mended."""

from functools import partial

import jax
import jax.numpy as jnp
import pytest
from jax import lax
from jax.scipy import linalg, signal
from workloads import f32

M, V = f32(1000, 1000), f32(1000)
IDS = jax.ShapeDtypeStruct((2000,), "int32")
COUNTS = jax.ShapeDtypeStruct((600, 600), "int32")


def repeat(body, state, trips=64):
    return lax.scan(lambda state, t: (body(state, t), None), state, jnp.arange(trips))[0]


def narrow(x, w):
    return jnp.tanh(w[:3] @ jnp.sin(w @ x))


def wide(p, w):
    return jnp.sin(w @ jnp.tanh(w[:, :3] @ p))


def energy(x, w):
    return jnp.sin(w @ x).sum()


def descend(x):
    return x - jax.grad(lambda x: jnp.sin(x).sum())(x)


def decode(x, slots):
    def step(state, t):
        cache = state[0].at[:, t].set(state[1])
        return cache, jnp.einsum("bs,bsd->bd", jnp.einsum("bd,bsd->bs", state[1], cache), cache)

    return repeat(step, (jnp.zeros((8, slots, 64)), x))[1]


def layers(w, x, wrap=lambda f: f):
    return repeat(wrap(lambda x, _: x + jax.nn.gelu(x @ w) @ w.T), x, 12).sum()


def write_if(log, stop):
    return repeat(lambda b, t: lax.cond(t < stop, lambda: b.at[t].set(1.0), lambda: b), log)


def write_where(log, stop):
    return repeat(lambda b, t: b.at[t].set(jnp.where(t < stop, 1.0, b[t])), log)


def attend(cache, q, spec, write):
    def step(state, t):
        cache = write(state[0], t, state[1])
        scores = jnp.einsum(spec, state[1], cache)
        return cache, jnp.tanh(scores.reshape(4, 8, -1, 32).sum(2))

    return repeat(step, (cache, q), 16)[1]


def recur(head, h, xs, *, feeds_back=False):
    def cell(h, x):
        out = head(h := jnp.tanh(h + x))
        return h + out[:, :128] if feeds_back else h, out

    return lax.scan(cell, h, xs)[1]


HEAD = f32(128, 4000), f32(8, 128), f32(48, 8, 128)


def case(name, rule, words, slow, mended, *args):
    return pytest.param(rule, words, slow, mended, args, id=name)


CASES = [
    case(
        "output layer",
        "per-trip-output",
        "f32[128,4000] (2 MiB) on each of 48 trips",
        lambda w, *args: recur(lambda h: h @ w, *args),
        lambda w, *args: recur(lambda h: h, *args) @ w,
        *HEAD,
    ),
    case(
        "output layer under grad",
        "per-trip-output",
        "Stack its input, f32[8,128]",
        jax.grad(lambda w, *args: jnp.sin(recur(lambda h: jnp.inner(h, w.T), *args)).sum()),
        jax.grad(lambda w, *args: jnp.sin(recur(lambda h: h, *args) @ w).sum()),
        *HEAD,
    ),
    case(
        "trace",
        "unread-result",
        "one in 1,000",
        lambda a, b: jnp.trace(a @ b),
        lambda a, b: (a * b.T).sum(),
        M,
        M,
    ),
    case(
        "rows",
        "unread-result",
        "`a[rows] @ b`",
        lambda a, b: jnp.tanh(a @ b)[:8],
        lambda a, b: jnp.tanh(a[:8] @ b),
        M,
        M,
    ),
    case(
        "picked rows",
        "unread-result",
        "Select that part of the inputs first",
        lambda h, w, at: jax.nn.log_softmax(h @ w)[
            jnp.arange(40)[:, None], at.reshape(40, 50)[:, :4]
        ],
        lambda h, w, at: jax.nn.log_softmax(
            h[jnp.arange(40)[:, None], at.reshape(40, 50)[:, :4]] @ w
        ),
        f32(40, 128, 64),
        f32(64, 1000),
        IDS,
    ),
    case(
        "tridiagonal",
        "costly-factoring",
        "tridiagonal_solve",
        lambda v: jnp.linalg.solve(jnp.diag(v) + jnp.diag(v[1:], 1) + jnp.diag(v[1:], -1), v),
        lambda v: lax.linalg.tridiagonal_solve(v, v, v, v[:, None]),
        V,
    ),
    case(
        "history",
        "large-intermediate",
        "keep that in the carry",
        lambda x: lax.scan(lambda x, _: (descend(x),) * 2, x, length=2000)[1].var(0),
        lambda x: repeat(lambda s, _: (descend(s[0]), s[1] + s[0] ** 2), (x, x), 2000),
        f32(10_000),
    ),
    case(
        "oversized cache",
        "oversized-buffer",
        "one part in 128",
        partial(decode, slots=8192),
        partial(decode, slots=64),
        f32(8, 64),
    ),
    case(
        "largest",
        "unread-result",
        "`lax.top_k(x, 5)`",
        lambda x: jnp.sort(x)[-5:],
        lambda x: lax.top_k(x, 5)[0],
        f32(99999),
    ),
    case(
        "negated",
        "unread-result",
        "`lax.top_k(x, 5)`",
        lambda x: jnp.argsort(-x)[:5],
        lambda x: lax.top_k(x, 5)[1],
        f32(99999),
    ),
    case(
        "smallest",
        "unread-result",
        "`lax.top_k(-x, 5)`",
        lambda x: jnp.argsort(x)[:5],
        lambda x: lax.top_k(-x, 5)[1],
        f32(99999),
    ),
    case(
        "chain",
        "product-order",
        "`a @ (b @ v)`",
        lambda a, b, v: a @ b @ v,
        lambda a, b, v: a @ (b @ v),
        M,
        M,
        V,
    ),
    case(
        "summed product",
        "product-order",
        "jnp.einsum(",
        lambda a, b: (a @ b).sum(1),
        lambda a, b: a @ b.sum(1),
        M,
        M,
    ),
    case(
        "carried product",
        "product-order",
        "Carry the vector",
        lambda a, v: v @ repeat(lambda p, t: p @ (a * t), a, 8),
        lambda a, v: repeat(lambda v, t: v @ (a * t), v @ a, 8),
        M,
        V,
    ),
    case(
        "inverse",
        "explicit-inverse",
        "`jnp.linalg.solve(a, v)`",
        lambda a, v: v @ jnp.linalg.inv(a).T,
        jnp.linalg.solve,
        M,
        V,
    ),
    case(
        "triangular",
        "costly-factoring",
        "solve_triangular",
        lambda a, v: jnp.linalg.solve(jnp.tril(a), v),
        linalg.solve_triangular,
        M,
        V,
    ),
    case(
        "correlation",
        "direct-convolution",
        "fftconvolve",
        lambda x: jnp.correlate(x, x, "full"),
        lambda x: signal.fftconvolve(x, x[::-1]),
        f32(4000),
    ),
    case(
        "one-hot",
        "dense-structure",
        "segment_sum",
        lambda x, ids: jax.nn.one_hot(ids, 999).T @ x,
        lambda x, ids: jax.ops.segment_sum(x, ids, 999),
        f32(2000, 256),
        IDS,
    ),
    case(
        "diagonal",
        "dense-structure",
        "broadcast it",
        lambda v, a: jnp.diag(v) @ a,
        lambda v, a: v[:, None] * a,
        V,
        M,
    ),
    case(
        "kronecker",
        "dense-structure",
        "apply the factors",
        lambda a, x: jnp.kron(a, a) @ x.ravel(),
        lambda a, x: (a @ x @ a.T).ravel(),
        f32(60, 60),
        f32(60, 60),
    ),
    case(
        "forward",
        "costly-jacobian",
        "`jax.jacrev`",
        lambda x, w: jax.jacfwd(narrow)(x, w),
        jax.jacrev(narrow),
        V,
        M,
    ),
    case(
        "reverse",
        "costly-jacobian",
        "`jax.jacfwd`",
        lambda p, w: jax.jacobian(wide)(p, w),
        jax.jacfwd(wide),
        f32(3),
        M,
    ),
    case(
        "hessian",
        "costly-jacobian",
        "the Hessian times",
        lambda x, w: jax.hessian(energy)(x, w) @ x,
        lambda x, w: jax.jvp(lambda x: jax.grad(energy)(x, w), (x,), (x,))[1],
        V,
        M,
    ),
    case(
        "residuals",
        "saved-for-backward",
        "12 trips",
        jax.grad(layers),
        jax.grad(partial(layers, wrap=jax.checkpoint)),
        f32(64, 256),
        f32(1024, 64),
    ),
    case(
        "select",
        "vmap-branch",
        "Select the value",
        jax.vmap(write_if),
        jax.vmap(write_where),
        f32(4, 99999),
        f32(4),
    ),
    case(
        "weights",
        "vmap-branch",
        "copies `w`",
        jax.vmap(lambda w, x: lax.cond(x[0] > 0, lambda: w @ x, lambda: x), (None, 0)),
        jax.vmap(lambda w, x: jnp.where(x[0] > 0, w @ x, x), (None, 0)),
        f32(256, 256),
        f32(256, 256),
    ),
    case(
        "shift",
        "shifted-buffer",
        "ring",
        lambda b: repeat(lambda b, t: jnp.roll(b, 1, 0).at[0].set(t), b),
        lambda b: repeat(lambda b, t: b.at[t % 1000].set(t), b),
        M,
    ),
    case(
        "integers",
        "integer-matmul",
        "float32",
        lambda a: a @ a,
        lambda a: (a.astype("f4") @ a.astype("f4")).astype("i4"),
        COUNTS,
    ),
]
