"""What a page may hold of the user's values, paths and code."""

import dataclasses
import functools
import importlib
import json
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import pytest
from support.helpers import documents_in

from hloviz_nb import compile_hlo, load_hlo, watch_compiles

X = jnp.ones(3)
SECRET = "hf_MADEUP"


@dataclasses.dataclass(frozen=True)
class Config:
    key: object
    rate: float = 0.125


def page_of(program, tmp_path, **options):
    return json.dumps(documents_in(program.save(tmp_path / "a.html", **options).read_text()))


def watched(*values):
    step = jax.jit(lambda x, setting: x * 2, static_argnums=1)
    with watch_compiles() as log:
        for value in values:
            step(X, value)
    return log


@pytest.mark.parametrize(
    "wrap",
    [
        str,
        str.encode,
        Config,
        lambda text: text * 20,
        lambda text: (1, f"/data/{text}/a.csv"),
        lambda text: Config(Path("/data", text)),
        lambda text: frozenset([text]),
    ],
)
def test_a_static_value_is_stored_only_as_its_type(wrap, tmp_path):
    log = watched(wrap(SECRET + "1"), wrap(SECRET + "2"))
    assert "static value of setting" in log.rows()[1]["cause"]
    assert log.rows()[1]["cause"].endswith("→ another")
    assert "MADEUP" not in page_of(log.programs[0], tmp_path)
    assert "MADEUP" not in repr(log.programs[0])


def test_numbers_and_words_are_stored_unless_source_is_left_out(tmp_path):
    [program, *_] = watched(("edge", 0.125), ("wrap", 0.375)).programs
    for value in ("edge", "wrap", "0.125", "0.375"):
        assert value in page_of(program, tmp_path).replace("wrapped", "")
    bare = page_of(program, tmp_path, source=False)
    for value in ("'edge'", "'wrap'", ", 0.125)", ", 0.375)"):
        assert value not in bare
    assert "static value of `setting`" in bare


def test_what_a_callback_holds_is_not_stored(tmp_path):
    send = functools.partial(lambda key, x: x, SECRET)
    program = compile_hlo(lambda x: jax.pure_callback(send, x, x), X)
    assert "MADEUP" in program.text("jaxpr")
    assert "MADEUP" not in page_of(program, tmp_path)


@pytest.mark.parametrize("suffix", ["hlo", "dot", "svg"])
def test_no_format_has_a_path_without_source(suffix, tmp_path):
    program = compile_hlo(lambda x: jnp.sin(x), X)
    assert str(Path(__file__).parent) in program.text()
    saved = program.save(tmp_path / f"a.{suffix}", source=False)
    assert str(Path(__file__).parent) not in saved.read_text()
    if suffix == "hlo":
        assert load_hlo(saved).cost().transcendentals == 3


@pytest.mark.parametrize("is_loaded", [False, True])
def test_of_a_function_that_only_calls_a_library_there_is_one_line(is_loaded, tmp_path):
    def main():
        password = "swordfish"  # noqa: F841
        if is_loaded:
            return load_hlo(jax.jit(jax.nn.standardize).lower(jnp.ones(7)))
        return compile_hlo(jax.nn.standardize, X)

    page = page_of(main(), tmp_path)
    assert "swordfish" not in page
    assert is_loaded or "compile_hlo(jax.nn.standardize, X)" in page


OLD = "import jax.numpy as jnp\ndef f(x):\n    return jnp.sin(x) + 1  # first\n"


@pytest.fixture
def module(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (tmp_path / "edited.py").write_text(OLD)
    yield importlib.import_module("edited")
    del sys.modules["edited"]


def source_of(program, tmp_path):
    [document] = json.loads(page_of(program, tmp_path))
    return {row["line"]: row["text"] for row in document["programs"][0]["code"] if row["text"]}


def test_each_program_keeps_the_text_that_it_ran(module, tmp_path):
    before = compile_hlo(module.f, X)
    Path(module.__file__).write_text(OLD.replace("+ 1  # first", "- 1  # second"))
    after = compile_hlo(importlib.reload(module).f, X)
    assert source_of(before, tmp_path)[3].endswith("+ 1  # first")
    assert source_of(after, tmp_path)[3].endswith("- 1  # second")


def test_a_function_that_has_moved_in_its_file_is_found(module, tmp_path):
    Path(module.__file__).write_text(OLD.replace("def f", "def login():\n    return 'k'\ndef f"))
    source = source_of(compile_hlo(module.f, X), tmp_path)
    assert source == {2: "def f(x):", 3: "    return jnp.sin(x) + 1  # first"}


def test_text_that_never_ran_is_not_shown(module, tmp_path):
    Path(module.__file__).write_text(OLD.replace("+ 1", "- 1"))
    assert "- 1" not in page_of(compile_hlo(module.f, X), tmp_path)
