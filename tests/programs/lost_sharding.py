"""Run by test_rules.py on eight virtual devices; prints what it finds as JSON."""

import json
import linecache
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from hloviz_nb import compile_hlo

MESH = Mesh(np.array(jax.devices()).reshape(4, 2), ("data", "model"))


def on(*axes):
    return NamedSharding(MESH, PartitionSpec(*axes))


def loss(weights, tokens, pin):
    table, head = weights
    x = pin(table[tokens])
    return -jnp.take_along_axis(jax.nn.log_softmax(x @ head), tokens[..., None], -1).mean()


def result(pin):
    table = jax.ShapeDtypeStruct((8192, 128), "float32", sharding=on("model", "data"))
    head = jax.ShapeDtypeStruct((128, 8192), "float32", sharding=on("data", "model"))
    tokens = jax.ShapeDtypeStruct((32, 64), "int32", sharding=on("data"))
    program = compile_hlo(jax.grad(partial(loss, pin=pin)), (table, head), tokens)
    warnings = [
        (f.rule, linecache.getline(f.source.file, f.source.line).strip(), f.saves["memory_bytes"])
        for f in program.findings()
        if f.severity == "warning"
    ]
    return {"warnings": warnings, "bytes": program.memory().total_bytes}


def microbatches(cut):
    def evaluate(w, x):
        return jax.lax.map(lambda rows: jnp.tanh(rows @ w).sum(), cut(x)).sum()

    w = jax.ShapeDtypeStruct((256, 512), "float32", sharding=on())
    x = jax.ShapeDtypeStruct((8192, 256), "float32", sharding=on(("data", "model")))
    return [f.message for f in compile_hlo(evaluate, w, x).findings() if f.severity == "warning"]


def filtered(x):
    return jnp.fft.irfft(jnp.fft.rfft(x) * 2)


signals = jax.ShapeDtypeStruct((256, 8192), "float32", sharding=on("data"))
advice = [f.message for f in compile_hlo(filtered, signals).findings() if f.severity == "warning"]
cuts = lambda x: x.reshape(8, -1, 256), lambda x: x.reshape(-1, 8, 256).swapaxes(0, 1)
pins = lambda x: x, lambda x: jax.lax.with_sharding_constraint(x, on("data"))
print(json.dumps([*map(result, pins), *map(microbatches, cuts), advice]))
