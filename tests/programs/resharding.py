"""Run by test_rules.py on eight virtual devices; prints what it finds as JSON."""

import json
import linecache

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from hloviz_nb import compile_hlo

MESH = Mesh(np.array(jax.devices()).reshape(2, 4), ("data", "model"))


def on(*axes):
    return NamedSharding(MESH, PartitionSpec(*axes))


def array(shape, *axes):
    return jax.ShapeDtypeStruct(shape, "float32", sharding=on(*axes))


def gated(x, w):
    gate, value = jnp.split(x @ w, 2, -1)
    return (jnp.tanh(gate) * value).sum()


def gated_apart(x, w, v):
    return (jnp.tanh(x @ w) * (x @ v)).sum()


def merged(x, w):
    rows = jnp.tanh(x).reshape(len(x), -1)
    return rows @ w


def unmerged(x, w):
    return jnp.einsum("bhd,hdo->bo", jnp.tanh(x), w)


def three_parts(shape, axis):
    def f(x):
        parts = jnp.tanh(x).reshape(len(x), *shape)
        return parts.prod(axis)

    return f


def accumulated(x):
    return jnp.cumsum(jnp.tanh(x), 1)


def stencil(u):
    return u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2]


def cut_and_then_gathered(x):
    return jax.lax.with_sharding_constraint(x[:, :64], on())


def result(f, *args):
    program = compile_hlo(f, *args)
    findings = [
        (f.severity, linecache.getline(__file__, f.source.line), f.message, f.saves["seconds"])
        for f in program.findings()
        if f.rule == "resharding"
    ]
    return {"findings": findings, "seconds": program.estimate().seconds}


x, half = array((4096, 64), "data"), array((64, 1024), None, "model")
heads, wide = array((1024, 16, 128), "data", None, "model"), array((2048, 3072), "data", "model")
slow_and_mended = {
    "split": [
        result(jax.grad(gated, 1), x, array((64, 2048), None, "model")),
        result(jax.grad(gated_apart, (1, 2)), x, half, half),
    ],
    "merge": [
        result(merged, heads, array((2048, 8))),
        result(unmerged, heads, array((16, 128, 8), None, "model")),
    ],
    "divide": [result(three_parts((3, -1), 1), wide), result(three_parts((-1, 3), 2), wide)],
    "cumsum": [
        result(accumulated, array((512, 4096), "data", "model")),
        result(accumulated, array((512, 4096), ("data", "model"))),
    ],
}
look_alikes = [
    result(stencil, array((4096, 4096), "data", "model")),
    result(cut_and_then_gathered, array((64, 128, 1024), ("data", "model"))),
]
print(json.dumps([slow_and_mended, look_alikes]))
