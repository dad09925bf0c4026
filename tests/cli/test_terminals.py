"""Text from a file stays text, in every command and in all that the API prints."""

import io
import json
import sys

import jax
import jax.numpy as jnp
import pytest
from support.helpers import FIXTURES

from hloviz_nb import HloError, compile_hlo, diff_hlo, load_hlo, watch_compiles
from hloviz_nb.cli import main
from hloviz_nb.document.view import View
from hloviz_nb.render.static_view import static_view

RAW = "\x1b[2J\x9b\x07\u202e\u2066\u2028\nFORGED"
QUOTED = r"\033[2J\302\233\007\342\200\256\r\nFORGED"
ESCAPED = r"\x1b[2J\x9b\x07\u202e\r\nFORGED"
METADATA = f'metadata={{op_name="jit(f)/{QUOTED}/dot" source_file="/a/{QUOTED}.py" source_line=1}}'
HLO = f"""HloModule m\x1b[2J\u202e, is_scheduled=true
ENTRY e {{
  a = s32[1024,1024]{{1,0:\x07}} parameter(0), metadata={{op_name="{QUOTED}"}}
  d = s32[1024,1024] dot(a, a), lhs_contracting_dims={{1}}, rhs_contracting_dims={{0}}, {METADATA}
  ROOT c = s32[1024,1024] custom-call(d), custom_call_target="{RAW}", other={{\nFORGED}}
}}"""


def assert_is_plain(text):
    lines = text.split("\n")
    assert text
    assert [line for line in lines if not line.isprintable()] == []
    assert [line for line in lines if line.lstrip().startswith("FORGED")] == []


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / RAW).write_text(HLO, encoding="utf-8")
    (tmp_path / "other").write_text(HLO.replace("1024", "512") + "\n" + HLO, encoding="utf-8")
    return RAW


@pytest.mark.parametrize(
    "command",
    [
        "view FILE",
        "summary FILE",
        "summary other",
        "check FILE",
        "diff FILE other",
        "query FILE e",
        "query FILE info a",
        "query FILE info c",
        "query FILE info d",
        "query FILE extract c",
        "run FILE",
        "report FILE",
        "check FILE.missing",
    ],
)
def test_commands(command, file, capsys):
    main([word.replace("FILE", file) for word in command.split()])
    assert_is_plain("".join(capsys.readouterr()))


def test_a_wrong_command_line(capsys):
    with pytest.raises(SystemExit):
        main(["check", "a", RAW])
    assert_is_plain(capsys.readouterr().err)


def test_a_name_is_shown_with_escapes_and_is_exact_as_data(file, capsys):
    main(["check", file])
    assert capsys.readouterr().out.startswith(f"/a/{ESCAPED}.py:1: ")
    main(["check", file, "--json"])
    [finding] = json.loads(capsys.readouterr().out)
    assert finding["source"]["file"] == "/a/\x1b[2J\x9b\x07\u202e\r\nFORGED.py"


def test_results_of_the_api():
    program = load_hlo(HLO)
    other = load_hlo(HLO.replace("1024", "512") + "\n" + HLO)
    results = [program.summary(), program.cost(), program.memory(), program.estimate()]
    results += [diff_hlo(program, other), diff_hlo(other, program)]
    parameter = program.module.find("a")
    for thing in [*results, program, program.module, parameter, parameter.shape]:
        assert_is_plain(repr(thing))
    for result in results:
        assert_is_plain(result._repr_html_())
    assert_is_plain(repr(program.findings()))
    assert_is_plain(static_view(program._run, View())[0])


def test_an_error_of_the_api():
    with pytest.raises(HloError) as error:
        load_hlo(b"HloModule m\nENTRY e { y = f32[] sine(\x1b[2J]) }")
    assert_is_plain(str(error.value))


def test_the_name_of_a_function():
    def f(x):
        return jnp.sin(x)

    f.__name__ = f.__qualname__ = RAW
    with watch_compiles() as log:
        jax.jit(f)(1.0)
    assert_is_plain(repr(log))
    assert_is_plain(repr(compile_hlo(f, 1.0)))


def test_other_text_is_left_alone(tmp_path, capsys):
    name = "données/模型 👩‍🔬\\a.hlo"
    main(["check", name])
    assert name in capsys.readouterr().err


def test_an_extract_means_the_same_on_one_line(capsys, tmp_path):
    (path := tmp_path / "a.hlo").write_text(
        'ENTRY e { ROOT c = f32[] custom-call(), custom_call_target="t", backend_config="a\nb" }'
    )
    main(["query", str(path), "extract", "c"])
    assert 'backend_config="a\\nb"\n}' in capsys.readouterr().out


def test_a_piped_query_that_fails_is_an_error(monkeypatch, capsys):
    monkeypatch.setattr(sys, "stdin", io.StringIO("info nothing\nlist computations\n"))
    assert main(["query", str(FIXTURES / "control_flow.hlo")]) == 1
    assert "main (entry)" in capsys.readouterr().out


def test_paths_that_are_cut_short_say_so(capsys):
    main(["query", str(FIXTURES / "control_flow.hlo"), "allpaths", "h0", "out", "2"])
    output, note = capsys.readouterr()
    assert len(output.splitlines()) == 2
    assert "This is 2 of " in note
