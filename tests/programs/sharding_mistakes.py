"""Run by test_rules.py on eight virtual devices; prints what it finds as JSON."""

import json
import linecache
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from hloviz_nb import compile_hlo

EVERY = "data", "model"
MESH = Mesh(np.array(jax.devices()).reshape(2, 4), EVERY)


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
    return (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2]).max()


def cut_and_then_gathered(x):
    return jax.lax.with_sharding_constraint(x[:, :64], on())


def sampled(pin):
    def f(key, w):
        noise = jax.random.normal(key, (4096, 512))
        return jnp.tanh(pin(noise @ w)).sum()

    return f


def momentum_step(p, state, x):
    gradient = jax.grad(lambda p: jnp.tanh(x @ p["w"]).sum())(p)
    mu = jax.tree.map(lambda m, g: 0.9 * m + g, state["mu"], gradient)
    return jax.tree.map(jnp.subtract, p, mu), {"mu": mu}


def trained(weight, state):
    p, mu = ({"w": array((2048, 2048), *axes)} for axes in (weight, state))
    out = jax.tree.map(lambda a: a.sharding, (p, {"mu": mu}))
    step = jax.jit(momentum_step, donate_argnums=(0, 1), out_shardings=out)
    return result(step, p, {"mu": mu}, array((64, 2048), EVERY))


def recurrent(w, xs):
    return jax.lax.scan(lambda h, x: (jnp.tanh(h @ w + x), None), jnp.zeros(xs.shape[1:]), xs)[0]


def stacked_layers(ws, x):
    def layer(h, w):
        return jax.lax.with_sharding_constraint(jnp.tanh(h @ w), on(EVERY)), None

    return jax.lax.scan(layer, x, ws)[0]


def pipeline(buffers):
    return jnp.tanh(jnp.roll(buffers, 1, 0))


def batched_products(a, b):
    products = jax.vmap(jnp.matmul)(a, b)
    return jax.nn.gelu(products)


def mlp(x, w, v):
    return jax.nn.gelu(x @ w) @ v


def counted_by_xla(x, w):
    """XLA finds the trip count, which the jaxpr does not have."""

    def step(state):
        return state[0] + 1, jnp.tanh(state[1] @ w)

    return jax.lax.while_loop(lambda state: state[0] < 8, step, (0, x))[1]


def result(f, *args):
    program = compile_hlo(f, *args)
    findings = [
        {
            "rule": f.rule,
            "line": f.source and linecache.getline(__file__, f.source.line),
            "message": f.message,
            **f.saves,
        }
        for f in program.findings()
        if f.severity == "warning"
    ]
    return {
        "warnings": findings,
        "seconds": program.estimate().seconds,
        "memory_bytes": program.memory().total_bytes,
        "moves": [row["moves"] for row in program.collectives()],
    }


x, half = array((4096, 64), "data"), array((64, 1024), None, "model")
heads, wide = array((1024, 16, 128), "data", None, "model"), array((2048, 3072), "data", "model")
rows, square, key = array((4096, 512), EVERY), array((512, 512)), jax.random.key(0)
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
        result(accumulated, array((512, 4096), EVERY)),
    ],
    "noise": [
        result(sampled(lambda y: y), key, array((512, 2048))),
        result(
            sampled(partial(jax.lax.with_sharding_constraint, shardings=on(EVERY))),
            key,
            array((512, 2048)),
        ),
    ],
    "state": [trained([EVERY], []), trained([EVERY], [EVERY])],
    "time": [
        result(recurrent, square, array((16, 1024, 512), EVERY)),
        result(recurrent, square, array((16, 1024, 512), None, EVERY)),
    ],
}
by_rows = partial(jax.shard_map, mesh=MESH, out_specs=PartitionSpec(EVERY))
specs = PartitionSpec(EVERY), PartitionSpec(), PartitionSpec()
look_alikes = {
    "halo": result(stencil, array((4096, 4096), "data", "model")),
    "gathered result": result(cut_and_then_gathered, array((64, 128, 1024), EVERY)),
    "shard_map": result(by_rows(mlp, in_specs=specs), rows, square, square),
    "pipeline": result(pipeline, array((4, 2048, 512), "model", "data")),
    "trip count": result(counted_by_xla, rows, square),
}
stack = array((4, 1024, 1024), "model")
others = {
    "look-alikes": look_alikes,
    "only the state": trained([], [EVERY]),
    "stacked layers": result(
        stacked_layers, array((8, 1024, 1024), EVERY), array((64, 1024), EVERY)
    ),
    "heaviest line": compile_hlo(batched_products, stack, stack).cost().rows(by="line")[0],
}
print(json.dumps(slow_and_mended | others))
