"""A plain function in a ``%%hlo`` cell runs once, and does just what it does without the magic."""

import random
import re
from textwrap import dedent, indent

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from IPython.core.interactiveshell import InteractiveShell
from support.libraries import needs_nnx
from traitlets.config import Config

from hloviz_nb import HloError
from hloviz_nb.notebook import magics

pytestmark = [pytest.mark.slow, pytest.mark.default_gc]

PRELUDE = """\
import collections, functools, itertools, threading
import jax, jax.numpy as jnp, numpy as np
x = jnp.arange(6.0).reshape(2, 3)
"""


@pytest.fixture(scope="module")
def shell():
    """IPython in this process. It is not made the global one, which other tests would then find."""
    shell = InteractiveShell(
        config=Config(HistoryManager={"enabled": False}),
        user_module=type(np)("cells"),
        cache_size=0,
    )
    magics.install(shell)
    yield shell
    shell.restore_sys_module_state()


@pytest.fixture
def run(shell, monkeypatch):
    """Runs cells in a new namespace, and returns the programs that they showed."""
    shown = []
    monkeypatch.setattr(magics._HloMagic, "_show", lambda _, __, run: shown.extend(run.programs))

    def run(*cells):
        shown.clear()
        shell.reset(new_session=False)
        for cell in (PRELUDE, *cells):
            shell.run_cell(dedent(cell).strip()).raise_error()
        return [magics.Program(compilation) for compilation in shown]

    run.variables = shell.user_ns
    return run


def notes(program):
    return " ".join(program._compilation.notes)


def work(program):
    module = program._compilation.hlo(program._compilation.find_stage("lowered")).module
    plumbing = (
        "parameter",
        "constant",
        "broadcast",
        "call",
        "tuple",
        "get-tuple-element",
        "convert",
        "reshape",
    )
    return sorted(i.opcode for i in module.all_instructions() if i.opcode not in plumbing)


STATE = """\
rng, counter, items, table = np.random.default_rng(0), itertools.count(), [], {}
numbers = (n * n for n in range(1000))
total, key = x, jax.random.key(0)
class Holder: last, best, log = None, None, []
holder = Holder()
@functools.cache
def mask(n): return jnp.ones(n) * 2
double = jax.jit(lambda a: a * 2)
def state():
    return (rng.random(), next(counter), next(numbers), items, table, total, holder.last, mask(3),
            jax.random.key_data(key), Holder.log, Holder.best)
"""
STATEMENTS = [
    "a = jnp.tanh(a) + rng.normal()",
    "a = a + next(counter) - next(numbers)",
    "a = a * mask(3)",
    "items.append(a.sum())",
    "table[len(table)] = a",
    "total = total + a",
    "holder.last = a",
    "print(a)",
    "a = -a if a.sum() > 3 else a + 1",
    "a = jnp.asarray(np.sort(np.asarray(a), axis=0))",
    "key, sub = jax.random.split(key); a = a + jax.random.normal(sub, a.shape)",
    "a = jax.vmap(jnp.flip)(a)",
    "a = double(a)",
    "a = jax.grad(lambda b: jax.nn.relu(b * b).sum())(a)",
    "a = jax.lax.scan(lambda c, row: (c + row, c), a[0], a)[1]",
    "a = jax.jit(jnp.cos, donate_argnums=0)(a + 0)",
    "Holder.log.append(a); Holder.best = a",
    "jax.debug.callback(lambda: items.append('callback'), ordered=True); jax.effects_barrier()",
]
CALLS = [
    "y = f(x)",
    "y = [f(x + n) for n in range(3)]",
    "y = list(map(f, [x, np.ones((4, 3))[:2]]))",
]


@pytest.mark.parametrize("seed", range(len(STATEMENTS)))
def test_values_output_and_state_are_the_same_with_the_magic(run, seed, capsys):
    choose = random.Random(seed)
    body = [STATEMENTS[seed], *choose.sample(STATEMENTS, 3)]
    choose.shuffle(body)
    define = "def f(a):\n" + indent(
        "\n".join(["global total, key", "a = jnp.asarray(a)", *body, "return a"]), "    "
    )
    outcomes = []
    for first_line in ("pass", "%%hlo f --stage lowered"):
        programs = run(STATE, f"{first_line}\n{define}\ntable['f'] = f\n{CALLS[seed % 3]}")
        variables = run.variables
        assert variables["table"].pop("f") is variables["f"]
        assert variables["f"].__code__.co_varnames[0] == "a"
        assert vars(variables["f"]) == {}
        outcomes.append((repr(variables["y"]), repr(variables["state"]()), capsys.readouterr()))
    assert outcomes[0] == outcomes[1]
    assert programs


@needs_nnx
def test_an_nnx_module_is_updated_once_and_its_update_is_part_of_the_program(run):
    setup = "from flax import nnx\nnorm = nnx.BatchNorm(3, rngs=nnx.Rngs(0))"
    run(setup, "norm(x)")
    expected = run.variables["norm"].mean[...]
    [program] = run(setup, "%%hlo norm\nnorm(x)")
    np.testing.assert_array_equal(run.variables["norm"].mean[...], expected)
    assert len(program.module.entry.root.shape.elements) == 3
    assert "self.scale" in {p.op_name for p in program.module.entry.parameters}


def test_another_threads_items_stay(run):
    run("""
        %%hlo f
        queue = collections.deque()
        def f(a):
            queue.append("mine")
            thread = threading.Thread(target=queue.append, args=["theirs"])
            thread.start(), thread.join()
            return a + 1
        f(x)""")
    assert list(run.variables["queue"]) == ["mine", "theirs"]


BODIES = [
    "jnp.tanh(a @ a.T).sum(0) / 2",
    "jax.nn.softmax(jax.nn.relu(a))[1:, ::2].at[0].add(1)",
    "jax.grad(lambda b: jnp.sin(b).sum())(a)",
    "jax.vmap(jnp.outer)(a, a)",
    "jax.lax.fori_loop(0, 3, lambda i, c: c * a, a)",
    "jax.lax.cond(a[0, 0] > 0, jnp.sin, jnp.cos, a)",
    "jax.checkpoint(jnp.exp)(a) + jnp.array([1.0, 2.0, 3.0])",
    "[jax.random.uniform(k) for k in jax.random.split(jax.random.key(a[0, 0].astype(int)))]",
    "jnp.linalg.solve(a @ a.T, jnp.pad(a, ((0, 0), (1, 1))))",
    "jax.device_put(a) * 2",
]
WAYS = ["f(np.asarray(x, 'f8'))", "jax.jit(lambda b: f(b))(x)"]


@pytest.mark.parametrize(
    ("body", "call"),
    [(body, call) for n, body in enumerate(BODIES) for call in ("f(x)", WAYS[n % 2])],
)
def test_the_recording_computes_what_the_function_does(run, body, call):
    [program] = run(f"%%hlo f\ndef f(a):\n    a = jnp.asarray(a)\n    return {body}\n{call}")
    other = np.float32([[3, 1, 4], [1, 5, 9]])
    expected = jax.tree.leaves(run.variables["f"](other))
    recorded = jax.tree.leaves(program._compilation.runner.prepare((other,), {})())
    for got, wanted in zip(recorded, expected, strict=True):
        np.testing.assert_allclose(got, wanted, rtol=1e-4, atol=1e-5)
    assert notes(program) == ""


def test_lines_scopes_and_names_are_kept(run):
    [program] = run("""
        %%hlo f
        def f(params, a):
            with jax.named_scope("layer"):
                b = a @ params["w"]
            return jax.lax.sin(b)
        f({"w": x.T}, x)""")
    module = program.module
    [dot], [sine] = module.search("opcode:dot"), module.search("opcode:sine")
    assert dot.source.line == 4
    assert sine.source.line == 5
    assert dot.op_name.split("/")[-2] == "layer"
    assert [p.op_name for p in module.entry.parameters] == ["params['w']", "a"]


@pytest.mark.parametrize("outer", ["jax.grad(lambda a: f(a).sum())(x)", "jax.vmap(f)(x[None])"])
def test_custom_derivatives_still_apply_under_an_outer_transformation(run, outer):
    define = """
        @jax.custom_vjp
        def flip(a): return jnp.sin(a)
        flip.defvjp(lambda a: (jnp.sin(a), None), lambda _, g: (-7 * g,))
        def f(a): return jax.nn.relu(flip(a))"""
    run(define, f"y = {outer}")
    expected = run.variables["y"]
    [program] = run(define, f"%%hlo f\ny = {outer}")
    np.testing.assert_array_equal(run.variables["y"], expected)
    assert work(program) == ["maximum", "sine"]


@pytest.mark.parametrize(
    ("body", "words", "kept"),
    [
        ("-a if jnp.sin(a).sum() > 0 else a", "read the value of an array at .*:2", "sine"),
        ("a * jnp.sin(a).max().item()", "read the value", "sine"),
        ("jnp.cos(np.sort(np.asarray(jnp.sin(a))))", "NumPy array entered at .*:2", "sine"),
        ("a + np.median(jnp.sin(a))", "NumPy|read the value", "sine"),
        ("np.asarray(jnp.sin(a))", "returned NumPy", "sine"),
        ("(lambda b: jax.jit(lambda: b + 1)())(jnp.sin(a))", "closed over", "sine"),
    ],
)
def test_a_partial_recording_says_so(run, body, words, kept):
    [program] = run(f"%%hlo f\ndef f(a): return {body}\nf(x)")
    assert notes(program).startswith("This recording is partial.")
    assert re.search(words, notes(program))
    assert kept in work(program)


def test_what_the_function_leaves_behind_is_part_of_its_program(run):
    [program] = run(STATE, "%%hlo f\ndef f(a):\n    holder.last = jnp.sin(a)\n    jnp.cos(a)\nf(x)")
    assert work(program) == ["sine"]


@pytest.mark.parametrize(
    ("cell", "count"),
    [
        ("%%hlo a b\na, b = lambda v: v + 1, lambda v: v * 2\na(x), b(x)", 2),
        ("%%hlo a b\nmake = lambda n: lambda v: v * n\na, b = make(2), make(3)\na(x), b(x)", 2),
        ("%%hlo a b\na, b = jax.jit(lambda v: v + 1), jax.jit(lambda v: -v)\na(x), b(x)", 2),
        ("%%hlo g\ndef g(v, h): return h(v)\ng(x, jnp.tanh), g(x, jnp.exp)", 2),
        ("%%hlo a b\ndef a(v): return b(v) + 1\ndef b(v): return -v\na(x)", 2),
        ("%%hlo g\ndef g(v, n): return g(-v, n - 1) if n else v\ng(x, 3)", 1),
        ("%%hlo p\np = functools.partial(lambda n, v: v * n, 2)\np(x)", 1),
        ("%%hlo g\ndef main():\n    def g(v): return -v\n    g(x)\nmain()", 1),
        ("%%hlo g\nfor n in (1, 2):\n    g = lambda v, n=n: v**n\n    list(map(g, [x]))", 2),
        ("%%hlo g\ng = jax.jit(lambda v: -v)\njax.jit(lambda v: g(v) + 1)(x)", 1),
        ("%%hlo g\ng = jax.jit(lambda v: -v)\nwith jax.disable_jit(): g(x)", 1),
        ("%%hlo jnp.linalg.norm\njnp.linalg.norm(jnp.sin(x))", 1),
    ],
)
def test_each_named_program_is_shown(run, cell, count):
    assert len(run(cell)) == count


def test_a_run_takes_other_numbers_and_refuses_what_cannot_be_traced(run):
    scale, branch = run("""
        %%hlo scale branch
        def scale(a, rate): return a * (1 - rate)
        def branch(a): return a if a.sum() > 0 else -a
        scale(x, 0.5), branch(x)""")
    assert scale.run(jnp.ones((2, 3)), 0.25)[0, 0] == 0.75
    with pytest.raises(HloError, match="boolean conversion"):
        branch.run(-jnp.ones((2, 3)))


@pytest.mark.skipif(jax.__version_info__ < (0, 7), reason="this JAX has no Refs or set_mesh")
def test_meshes_and_refs_work_as_usual(run):
    [program] = run("""
        %%hlo f
        mesh, ref = jax.make_mesh((1,), ("i",), (jax.sharding.AxisType.Auto,)), jax.new_ref(x)
        def f(ref, a):
            with jax.set_mesh(mesh):
                pass
            ref[...] += jax.shard_map(jnp.sin, mesh=mesh, in_specs=jax.P(), out_specs=jax.P())(a)
        f(ref, x + 0)""")
    x = run.variables["x"]
    np.testing.assert_allclose(run.variables["ref"][...], x + jnp.sin(x))
    assert "sine" in work(program)


def test_plain_python_is_left_as_it_was_written(run):
    define = "def fib(n): return n if n < 2 else fib(n - 1) + fib(n - 2)"
    codes = []
    for first_line in ("pass", "%%hlo", "%%hlo step"):
        run(f"{first_line}\n{define}")
        codes.append(run.variables["fib"].__code__.co_code)
    assert len(set(codes)) == 1


@pytest.mark.parametrize("seed", [0, 1, 2, 3, 4, 5, 6, 10, 12, 16])
def test_compiling_a_plain_function_changes_nothing_around_it(run, seed):
    statement = STATEMENTS[seed].replace(" - next(numbers)", "")
    define = f"def f(a):\n    global total, key\n    {statement}\n    return a"
    method = "class A:\n    def g(self, a):\n        self.last = f(a)\nobj = A()"
    states = []
    for line in ("pass", "%hlo f(x)", "%hlo obj.g(x)", "%hlo jax.jacfwd(f)(x)"):
        run(STATE, define, method, f"{line} --stage lowered" if "%" in line else line)
        states.append(repr((run.variables["state"](), vars(run.variables["obj"]))))
    assert len(set(states)) == 1
