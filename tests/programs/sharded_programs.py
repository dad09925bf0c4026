"""Run by test_rules.py on four virtual devices; prints what it finds as JSON."""

import json

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from hloviz_nb import load_hlo

MESH = Mesh(np.array(jax.devices()), ("x",))
ROWS = PartitionSpec("x")
SHARDED, REPLICATED = NamedSharding(MESH, ROWS), NamedSharding(MESH, PartitionSpec())


def sharded(*shape):
    return jax.ShapeDtypeStruct(shape, "float32", sharding=SHARDED)


def top_k(x):
    return jax.lax.top_k(x, 32)[0]


def constrained(sharding):
    return lambda x: jnp.sin(jax.lax.with_sharding_constraint(x, sharding))


def result(f, *args, out=SHARDED):
    program = load_hlo(jax.jit(f, out_shardings=out).lower(*args).compile())
    return {
        "messages": [
            f.message
            for f in program.findings()
            if (f.rule, f.severity) == ("gather-then-slice", "warning")
        ],
        "bytes": program.cost().bytes_accessed,
        "gathers": len(program.module.search("opcode:all-gather")),
    }


X = sharded(1024, 32, 32)
RESULTS = {
    "top_k": result(top_k, X),
    "top_k_mended": result(jax.shard_map(top_k, mesh=MESH, in_specs=ROWS, out_specs=ROWS), X),
    "constraint": result(constrained(REPLICATED), X),
    "constraint_mended": result(constrained(SHARDED), X),
    "fsdp": result(jnp.matmul, sharded(4096, 1024), sharded(1024, 1024)),
    "replicated_result": result(jnp.sin, X, out=REPLICATED),
    "sort": result(jnp.sort, sharded(2**20)),
    "permutation": result(lambda x: x[jnp.arange(1024) * 7 % 1024], X),
}
print(json.dumps(RESULTS))
