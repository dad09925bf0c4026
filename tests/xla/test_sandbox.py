"""Tracing a function leaves the process as it was, or is refused before any harm."""

import functools
import logging
import os
import queue
import shutil
import subprocess
import sys
import threading
import tracemalloc
from pathlib import Path
from textwrap import dedent

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from hloviz_nb import HloError, compile_hlo
from hloviz_nb.xla.sandbox import copying

pytestmark = pytest.mark.default_gc

X = jnp.ones(3)

PRELUDE = """\
import argparse, array, collections, dataclasses, enum, functools, io, itertools, queue, random
import threading, types, weakref
import jax, jax.numpy as jnp, numpy as np
w = jnp.arange(3.0)
class Table(dict): pass
class Rows(list): pass
class Closes:
    closed = []
    def __del__(self): self.closed.append(1)
class Slotted: __slots__ = ("w", "other")
class Plain: pass
class Attributes(dict):
    def __init__(self, **items): super().__init__(items); self.__dict__ = self
def draw(n, k=0): return np.random.rand(n)
def having(thing):
    thing.w = w
    return thing
"""
BY_KEY = "s['w'] = s['w'] - x; s['new'] = 1; y = s['w']", "list(s.items())"
BY_ATTRIBUTE = "s.w = s.w - x; s.other = 1; y = s.w", "s.w, hasattr(s, 'other')"
NEXT = "y = x * next(s)", "next(s)"
# How each kind of state is made, how the function changes it, and how it is read afterwards.
STATES = {
    "dict subclass": ("Table(w=w)", *BY_KEY),
    "Counter": ("collections.Counter(w=w)", *BY_KEY),
    "UserDict": ("collections.UserDict(w=w)", *BY_KEY),
    "ChainMap": ("collections.ChainMap({'w': w})", *BY_KEY),
    "order": ("collections.OrderedDict(a=1, b=2)", "s.move_to_end('a'); y = x", "list(s)"),
    "defaultdict": ("collections.defaultdict(list)", "s['a'].append(x); y = x", "dict(s)"),
    "list subclass": ("Rows([w])", "s[0] += x; s.append(2); y = s[0]", "list(s)"),
    "deque": ("collections.deque([1], 1)", "s.append(x * 2); y = s[0]", "list(s)"),
    "set": ("{1}", "s.add(2); y = x * len(s)", "s"),
    "tuple": ("(1, [w])", "s[1][0] += x; y = s[1][0]", "s"),
    "Namespace": ("argparse.Namespace(w=w)", *BY_ATTRIBUTE),
    "__del__": ("having(Closes())", BY_ATTRIBUTE[0], "s.w, Closes.closed"),
    "__slots__": ("having(Slotted())", *BY_ATTRIBUTE),
    "thread local": ("having(threading.local())", *BY_ATTRIBUTE),
    "function": ("having(lambda: 0)", *BY_ATTRIBUTE),
    "class": ("having(Plain)", *BY_ATTRIBUTE),
    "weak reference": ("weakref.ref(kept := having(Plain()))", "s().w += x; y = s().w", "kept.w"),
    "rows": ("[{'w': w} for _ in range(10_001)]", "s[5]['w'] += x; y = s[5]['w']", "s[5]"),
    "rows in a loop": (
        "{n: [n] for n in range(10_001)}",
        "[row.append(0) for row in s.values()]; y = x * len(s[7])",
        "s[7]",
    ),
    "tuple of rows": ("tuple([[n]] * 200 for n in range(200))", "s[5][0] = x; y = x", "s[5][0]"),
    "NumPy array": ("np.arange(3.0)", "s[:] += 1; y = x * s", "s, s.flags.writeable"),
    "NumPy view": ("[a := np.arange(6.0), a[3:]]", "s[0][4] = 9; y = x * s[1]", "s"),
    "Generator": ("np.random.default_rng(0)", "y = x * s.normal()", "s.normal()"),
    "its method": ("np.random.RandomState(0).rand", "y = x * s()", "s()"),
    "Random": ("random.Random(0)", "y = x * s.random()", "s.random()"),
    "np.random": ("np.random.seed(0)", "y = x * np.random.rand()", "np.random.rand()"),
    "random": ("random.seed(0)", "y = x * random.random()", "random.random()"),
    "count": ("itertools.count(2)", *NEXT),
    "iterator": ("iter([2, 3])", *NEXT),
    "generator": ("(n for n in [2, 3])", *NEXT),
    "map of a generator": ("map(abs, (n for n in [2, 3]))", *NEXT),
    "queue": ("(q := queue.Queue(), q.put(2))[0]", "y = x * s.get()", "s.qsize()"),
    "bounded cache": (
        "(c := functools.lru_cache(4)(draw), np.random.seed(0), c(3, k=1))[0]",
        "y = x * s(3, k=1) + s(1)",
        "s(3, k=1), s(1)",
    ),
    "weak proxy": ("weakref.proxy(kept := having(Plain()))", "s.w += x; y = kept.w", "kept.w"),
    "its own __dict__": ("Attributes(w=w)", "s.w += x; y = s['w']", "s.w"),
    "vars": ("[n := argparse.Namespace(w=w), vars(n)]", "s[0].w += x; y = s[1]['w']", "s"),
    "ids": ("[k := Plain(), {id(k): 2}]", "y = x * s[1].get(id(s[0]), 1)", "len(s)"),
    "deleted": ("[w + 1]", "s[0].delete(); y = x", "s"),
    "file": ("open(jax.__file__, 'rb')", "y = x * s.read(1)[0]", "s.tell(), s.close()"),
    "cache": (
        "functools.cache(lambda n: jnp.ones(n) * 2)",
        "y = x * s(3)",
        "s.cache_info().currsize, s(3)",
    ),
}
# Each way to reach the state, with `make` and `change` to be filled in.
ROUTES = {
    "global": "s = {make}\ndef f(x): {change}; return y",
    "method's global": """
        s = {make}
        class Model:
            def step(self, x): {change}; return y
        f = Model().step""",
    "attribute": """
        class Model:
            def __call__(self, x): s = self.s; {change}; return y
        f = Model()
        f.s = s = {make}""",
    "jitted": "s = {make}\n@jax.jit\ndef f(x): {change}; return y",
    "class attribute": """
        class Model: pass
        Model.s = [{make}]
        def f(x): s = Model.s[0]; {change}; return y
        s = Model.s[0]""",
}
REFUSED = {"generator", "map of a generator", "queue"}


def module_of(text):
    variables = {"__name__": "cell"}
    exec(compile(PRELUDE + dedent(text), "cell.py", "exec"), variables)
    return variables


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("kind", STATES)
def test_state_is_as_it_was_and_the_program_is_right(kind, route):
    make, change, read = STATES[kind]
    text = dedent(ROUTES[route]).format(make=make, change=change)
    untouched = repr(eval(read, module_of(text)))
    looked_at = module_of(text)
    if kind in REFUSED:
        with pytest.raises(HloError, match=r"cannot be put back.*%%hlo \w+"):
            compile_hlo(looked_at["f"], X)
        assert repr(eval(read, looked_at)) == untouched
        return
    program = compile_hlo(looked_at["f"], X)
    assert repr(eval(read, looked_at)) == untouched
    np.testing.assert_allclose(program.run(X), module_of(text)["f"](X), rtol=1e-6)


def test_what_a_class_holds_itself_is_as_it_was():
    cell = module_of("""
        class Layer:
            ids, rng, table, made = itertools.count(), np.random.default_rng(0), np.zeros(3), 0
            def __init__(self):
                Layer.made += 1
                Layer.table += next(self.ids) + self.rng.random()
        def f(x): return x * Layer().table""")
    compile_hlo(cell["f"], X)
    layer = cell["Layer"]
    assert next(layer.ids) == 0
    assert layer.rng.random() == np.random.default_rng(0).random()
    assert not layer.table.any()
    assert layer.made == 0


def test_a_generator_in_a_class_is_refused():
    cell = module_of("class Data: rows = (n for n in [2])\ndef f(x): return x * next(Data.rows)")
    with pytest.raises(HloError, match="generator"):
        compile_hlo(cell["f"], X)
    assert next(cell["Data"].rows) == 2


def test_a_static_argument_and_a_static_field_are_as_they_were():
    cell = module_of("""
        @jax.tree_util.register_pytree_node_class
        class Node:
            def __init__(self, log): self.log = log
            def tree_flatten(self): return (), self.log
            tree_unflatten = classmethod(lambda cls, log, _: cls(log))
        def f(x, config, node):
            config.w = node.log.w = x * 2
            return x
        config, node = having(Plain()), Node(having(Plain()))""")
    for f, options in [
        (cell["f"], {"static_argnums": 1}),
        (jax.jit(cell["f"], static_argnums=1), {}),
    ]:
        compile_hlo(f, X, cell["config"], cell["node"], **options)
        assert cell["config"].w is cell["w"]
        assert cell["node"].log.w is cell["w"]


def test_a_function_and_a_method_see_each_others_changes_to_a_global():
    cell = module_of("""
        scale = 1
        class Model:
            def apply(self, x): return x * scale
        def f(x):
            global scale
            scale = 5
            return Model().apply(x)""")
    assert compile_hlo(cell["f"], X).run(X)[0] == 5
    assert cell["scale"] == 1


def test_a_module_that_the_function_imports_is_as_it_was(tmp_path, monkeypatch):
    (tmp_path / "my_metrics.py").write_text("history, last = [], None")
    monkeypatch.syspath_prepend(tmp_path)
    import my_metrics

    def f(x):
        import my_metrics as metrics

        metrics.history.append(x)
        metrics.last = x

    compile_hlo(f, X)
    assert my_metrics.history == []
    assert my_metrics.last is None


@pytest.mark.parametrize(
    "define",
    [
        "def f(x): return x * rate",
        "@jax.jit\ndef f(x): return x * rate",
        "inner = jax.jit(lambda x: x * rate)\ndef f(x): return inner(x)",
        "class M:\n def f(self, x): return jax.checkpoint(g)(x)\nf, g = M().f, lambda x: x * rate",
        "scale = functools.cache(lambda: rate)\ndef f(x): return x * scale()",
    ],
)
def test_a_look_does_not_freeze_a_global(define):
    cell = module_of(f"rate = -1\n{define}")
    assert compile_hlo(cell["f"], X).run(X)[0] == -1
    cell["rate"] = -2
    assert compile_hlo(cell["f"], X).run(X)[0] == -2
    cell["rate"] = 3
    assert jax.jit(cell["f"])(X)[0] == 3


def test_a_second_look_sees_that_a_data_set_has_grown():
    cell = module_of("rows = [[n] for n in range(20_000)]\nf = jax.jit(lambda x: x * len(rows))")
    compile_hlo(cell["f"], X)
    cell["rows"].append([0])
    assert compile_hlo(cell["f"], X).run(X)[0] == 20_001


def test_a_function_that_was_called_is_shown_as_its_calls_run():
    cell = module_of("rate = 2\n@jax.jit\ndef f(x): return x * rate")
    cell["f"](X)
    cell["rate"] = 3
    assert compile_hlo(cell["f"], X).run(X)[0] == cell["f"](X)[0] == 2
    assert compile_hlo(lambda x: cell["f"](x) + 1, X).run(X)[0] == 3


def test_a_module_that_is_first_imported_in_the_trace_is_imported_again(tmp_path, monkeypatch):
    (tmp_path / "my_table.py").write_text("import jax.numpy as jnp\nTABLE = jnp.arange(3.0) * 2")
    monkeypatch.syspath_prepend(tmp_path)

    def f(x):
        import my_table

        return x * my_table.TABLE

    compile_hlo(f, X)
    assert f(X).tolist() == [0, 2, 4]


def test_a_package_that_is_installed_anywhere_is_a_library(tmp_path, monkeypatch):
    (tmp_path / "my_library-1.0.dist-info").mkdir()
    (tmp_path / "my_library").mkdir()
    (tmp_path / "my_library" / "__init__.py").write_text("calls = []\ndef f(): calls.append(1)")
    monkeypatch.syspath_prepend(tmp_path)
    import my_library

    compile_hlo(lambda x: my_library.f() or x, X)
    assert my_library.calls == [1]  # a library's registries are its own


def test_the_donation_of_a_real_array_is_refused():
    weights, update = jnp.ones(3), jax.jit(jnp.negative, donate_argnums=0)
    table = functools.cache(lambda: update(weights))
    with pytest.raises(HloError, match="donates a real array"):
        compile_hlo(lambda x: x + table(), X)
    assert not weights.is_deleted()


def test_a_ufuncs_at_does_not_write_through(monkeypatch):
    monkeypatch.setattr(copying, "_MOST_BYTES_COPIED", 1)
    counts = np.zeros(3)
    compile_hlo(lambda x: np.add.at(counts, 0, 1) or x, X)
    assert not counts.any()


def test_an_object_whose_parts_never_end_does_not_hang():
    class Endless(BaseException):
        def __reduce_ex__(self, _):
            return Endless, (Endless(),)

    endless = Endless()
    assert compile_hlo(lambda x: x * bool(endless), X).run(X)[0] == 1


def in_a_thread(work):
    thread = threading.Thread(target=work)
    thread.start()
    thread.join()


def swallowing(work):
    try:
        work()
    except Exception as error:
        return error


WRITES = {
    "jnp.save": lambda path, x: jnp.save(path, x),
    "append": lambda path, x: open(path, "a").close(),
    "write_text": lambda path, x: path.write_text("new"),
    "unlink": lambda path, x: path.unlink(),
    "rename": lambda path, x: path.rename(path.with_name("old")),
    "new file": lambda path, x: np.save(path.with_name("next"), x),
    "rmtree": lambda path, x: shutil.rmtree(path.parent),
    "command": lambda path, x: subprocess.run([sys.executable, "-c", f"open({str(path)!r}, 'w')"]),
    "h5py": lambda path, x: sys.modules["h5py"].File(path, "w"),
    "caught": lambda path, x: swallowing(path.unlink),
    "thread": lambda path, x: in_a_thread(lambda: swallowing(path.unlink)),
}


@pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
def test_a_change_to_a_file_is_refused(write, tmp_path):
    import h5py  # noqa: F401

    path = tmp_path / "weights.npy"
    path.write_text("saved")

    def step(x):
        write(path, x)
        return x

    with pytest.raises(HloError, match=r"Nothing was changed.*%%hlo step"):
        compile_hlo(step, X)
    assert [p.read_text() for p in tmp_path.iterdir()] == ["saved"]
    path.write_text("the guard has ended")


def test_an_ordinary_model_traces(tmp_path):
    import pandas as pd

    class Trainer:
        def __init__(self, log_file):
            self.logger, self.lock = logging.getLogger("trainer"), threading.Lock()
            self.log_file, self.metrics = log_file, queue.Queue()
            self.batches = (n for n in range(9))
            self.table = pd.DataFrame({"scale": [2.0, 3.0], "name": ["a", "b"]}).set_index("name")
            self.table.loc["a"]

        def step(self, x):
            os.makedirs(tmp_path, exist_ok=True)
            with self.lock:
                self.logger.warning("stepping")
                print("stepping", file=self.log_file, flush=True)
                self.metrics.put(x)
            self.table["more"] = self.table["scale"] * float((tmp_path / "factor").read_text())
            return x * self.table.loc["b", "more"]

    (tmp_path / "factor").write_text("2")
    with open(tmp_path / "log", "w") as log_file:
        trainer = Trainer(log_file)
        assert compile_hlo(trainer.step, X).run(X)[0] == 6
    assert (tmp_path / "log").read_text() == ""
    assert trainer.metrics.empty()
    assert list(trainer.table) == ["scale"]


@pytest.mark.parametrize("route", ["global", "method's global"])
def test_a_large_array_is_read_and_never_copied_or_changed(route, monkeypatch):
    monkeypatch.setattr(copying, "_MOST_BYTES_COPIED", 2**10)
    define = functools.partial(dedent(ROUTES[route]).format, make="np.arange(2.0**22)")
    cell = module_of(define(change="y = x * s[2]"))
    tracemalloc.start()
    program = compile_hlo(cell["f"], X)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < cell["s"].nbytes / 2
    assert program.run(X)[0] == 2
    cell = module_of(define(change="np.random.shuffle(s); y = x"))
    with pytest.raises(HloError, match="writes to a large"):
        compile_hlo(cell["f"], X)
    assert cell["s"][:3].tolist() == [0, 1, 2]
    assert cell["s"].flags.writeable


@pytest.mark.parametrize("route", ["global", "method's global", "attribute"])
def test_another_threads_changes_stay(route):
    change = "s.append(x); go.set(); done.wait(); y = x"
    cell = module_of(
        dedent(ROUTES[route]).format(make="[]", change=change)
        + dedent("""
            ready, go, done = threading.Event(), threading.Event(), threading.Event()
            def other():
                ready.set()
                go.wait()
                s.append("theirs")
                done.set()""")
    )
    thread = threading.Thread(target=cell["other"], daemon=True)
    thread.start()
    cell["ready"].wait()
    compile_hlo(cell["f"], X)
    thread.join()
    assert cell["s"] == ["theirs"]


def test_no_class_is_patched():
    class Model:
        log = []  # noqa: RUF012

        def step(self, x):
            assert vars(Model)["log"] is log
            assert Model.step.__code__.co_varnames[:2] == ("self", "x")
            return x

    log = Model.log
    compile_hlo(Model().step, X)


@pytest.mark.slow
def test_jax_outside_site_packages_is_not_taken_for_the_users_code(tmp_path):
    (tmp_path / "jax").symlink_to(Path(jax.__file__).parent)
    script = """
import sys, jax, jax.numpy as jnp, hloviz_nb
seen = []
sys.addaudithook(lambda e, a: e == "object.__setattr__" and a[1] == "__code__" and seen.append(a))
program = hloviz_nb.compile_hlo(lambda x: jnp.sort(x), jnp.ones(3))
files = {line.stack[-1].file for line in program._compilation.call.lines}
print(jax.__file__.startswith(sys.argv[1]), len(seen), files)"""
    command = [sys.executable, "-c", script, tmp_path]
    assert subprocess.check_output(command, cwd=tmp_path, text=True) == "True 0 {'<string>'}\n"


def test_a_function_that_fails_after_changing_things_gets_advice():
    class Sampler:
        samples = None

        def run(self, x):
            self.samples = None
            self.samples = np.asarray(x * 2)

    sampler = Sampler()
    sampler.run(jnp.ones(2))
    with pytest.raises(jax.errors.TracerArrayConversionError) as caught:
        compile_hlo(sampler.run, jnp.ones(2))
    assert "`%%hlo run`" in caught.value.__notes__[-1]
    assert sampler.samples.tolist() == [2, 2]


def test_an_object_that_does_not_work_as_a_copy_is_put_back():
    class Layer:
        last = None

    layer = Layer()
    scales = {id(layer): 3.0}

    def f(x):
        layer.last = x * scales[id(layer)]
        return layer.last

    assert compile_hlo(f, 1.0).run(2.0) == 6
    assert vars(layer) == {}


def test_a_callback_still_reaches_the_users_objects():
    seen = []
    compile_hlo(lambda x: jax.debug.callback(seen.append, x), 1.0).run(2.0)
    jax.effects_barrier()
    assert seen == [2]
