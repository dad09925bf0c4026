"""What several test files share: XLA as the judge, and programs compiled once."""

import base64
import functools
import gzip
import itertools
import json
import os
import re
import socket
import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import nbformat
import numpy as np
import pytest
from workloads import WORKLOADS

from hloviz_nb import compile_hlo
from hloviz_nb.document.packing import pack_document
from hloviz_nb.xla.private.bindings import hlo

TESTS = Path(__file__).parent.parent
FIXTURES = TESTS / "fixtures"

can_profile = pytest.mark.skipif(jax.__version_info__ < (0, 7), reason="this JAX cannot profile")
needs_call_stacks = pytest.mark.skipif(
    jax.__version_info__ < (0, 10), reason="this JAX records no whole call stacks"
)

XLA_FIELDS = {
    "metadata": "print_metadata",
    "layouts": "include_layout_in_shapes",
    "extra_attributes": "print_extra_attributes",
    "backend_config": "print_backend_config",
    "operand_shape": "print_operand_shape",
    "percent": "print_percent",
}


def combinations(names):
    values = itertools.product((True, False), repeat=len(names))
    return [dict(zip(names, row, strict=True)) for row in values]


def xla_text(module, **toggles):
    options = hlo.HloPrintOptions()
    for name, value in toggles.items():
        setattr(options, XLA_FIELDS[name], value)
    return module.to_string(options)


def xla_modules(f, args):
    """XLA's own modules by stage, made without this package."""
    lowered = (f if hasattr(f, "lower") else jax.jit(f)).lower(*args)
    return {
        "lowered": lowered.compiler_ir("hlo").as_hlo_module(),
        "optimized": lowered.compile().runtime_executable().hlo_modules()[0],
    }


def mixed_bag():
    """Loops, branches, library calls, sorts, constants and names that need escaping."""

    def f(x, which, key):
        with jax.named_scope('naïve "λ" </script>\\'):
            y = jax.lax.fori_loop(
                0, 300, lambda _, c: jnp.sin(c), x + np.arange(16.0).reshape(4, 4)
            )
        y = jax.lax.cond(which > 0, lambda: y.T, lambda: jnp.linalg.cholesky(y))
        image = jax.lax.conv(y[None, None], y[None, None, :2, :2], (1, 1), "SAME")
        noise = jax.random.normal(key, (4,))
        return jnp.sort(y), jnp.argmax(image), y.at[which].add(noise), jnp.fft.fft(y[0])

    return f, (jnp.ones((4, 4)), 1, jax.random.key(0))


@functools.cache
def workload(name):
    return mixed_bag() if name == "mixed_bag" else WORKLOADS[name]()


@functools.cache
def program_of(name):
    f, args = workload(name)
    return compile_hlo(f, *args)


def run_on_devices(script, count):
    """Runs a script of tests/programs on virtual CPU devices, and returns the JSON that it prints.

    It needs a process of its own, because JAX fixes the number of devices when it starts.
    """
    environment = os.environ | {
        "XLA_FLAGS": f"--xla_force_host_platform_device_count={count}",
        "PYTHONPATH": os.pathsep.join(
            map(str, [os.environ["PYTHONPATH"], TESTS, TESTS.parent / "benchmarks"])
        ),
    }
    command = [sys.executable, TESTS / "programs" / script]
    return json.loads(subprocess.check_output(command, env=environment))


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def clusters_in(graph):
    """Those of a pydot graph, at every depth."""
    return [c for cluster in graph.get_subgraphs() for c in (cluster, *clusters_in(cluster))]


def unpack(document):
    return json.loads(gzip.decompress(document))


def documents_in(html):
    """The documents that a saved page or a report carries."""
    elements = re.findall(r'<script[^>]*class="hloviz-view"[^>]*>(.*?)</script>', html)
    return [unpack(base64.b64decode(json.loads(text)["document"])) for text in elements]


def write_notebook(path, *sources):
    """A source that starts with "# " is Markdown."""
    v4 = nbformat.v4
    cells = [(v4.new_markdown_cell if s.startswith("# ") else v4.new_code_cell)(s) for s in sources]
    nbformat.write(v4.new_notebook(cells=cells), path)
    return path


def heavy_scan():
    """One line in a loop has most of the FLOPs, of the memory and of the time."""

    def norm(h):
        return h / (1 + jnp.abs(h).max())

    def rnn(w, h, xs):
        unused = jnp.cos(xs)  # noqa: F841

        def step(h, x):
            with jax.named_scope("cell"):
                h = norm(jnp.tanh(h @ w + x))
            heavy = jnp.tanh(h @ h.T) @ h
            return h + 0.01 * heavy, None

        same = jax.lax.neg(jax.lax.neg(xs))
        return jax.lax.scan(step, h, same)[0]

    return rnn, (jnp.ones((16, 16)), jnp.ones((1200, 16)), jnp.ones((6, 1, 16)))


def copying_loop():
    def fill(table):
        def step(table, i):
            updated = table.at[i].add(1.0)
            return updated, table[i + 1] * updated[i]

        return jax.lax.scan(step, table, jnp.arange(100))

    return fill, (jnp.ones((1024, 1024)),)


def line_with(words, path=__file__):
    """The number of the first line that has them."""
    lines = Path(path).read_text().splitlines()
    return next(n for n, line in enumerate(lines, 1) if words in line)


def code_of(program):
    """The lines of the Source tab, by their text."""
    [found] = unpack(pack_document(program._run).whole)["programs"]
    return {(row["text"] or "").strip(): row for row in found["code"]}


def stage_of(program, name):
    """As the document has it; the whole program for ``None``."""
    [found] = unpack(pack_document(program._run).whole)["programs"]
    return next((stage for stage in found["stages"] if stage["name"] == name), found)
