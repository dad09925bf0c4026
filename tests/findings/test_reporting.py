"""How findings reach the user: their order, a guessed line, a rule that fails, and `check`."""

import json

import pytest
from support.helpers import FIXTURES, copying_loop, line_with, unpack

from hloviz_nb import compile_hlo, load_hlo
from hloviz_nb.cli import main
from hloviz_nb.findings.rules import layout_copy


@pytest.mark.parametrize("is_known", [True, False])
def test_a_guessed_line_is_marked_everywhere(is_known, tmp_path, capsys):
    line = ', metadata={op_name="jit(f)/mul" source_file="model.py" source_line=7}'
    dims = "lhs_contracting_dims={1}, rhs_contracting_dims={0}"
    path = tmp_path / "integers.hlo"
    path.write_text(f"""HloModule m, is_scheduled=true
ENTRY main {{
  a = s32[1024,1024] parameter(0)
  d = s32[1024,1024] dot(a, a), {dims}{line * is_known}
  ROOT square = s32[1024,1024] multiply(d, d){line}
}}""")
    program = load_hlo(path)
    [finding] = [f for f in program.findings() if f.rule == "integer-matmul"]
    main(["check", str(path)])
    [encoded] = unpack(program.show()._document)["programs"][0]["findings"]
    assert (finding.source.line, finding.line_is_inferred) == (7, not is_known)
    assert encoded.get("isInferred", False) == (not is_known)
    for text in (repr(finding), program.summary().rows()[-1]["text"], capsys.readouterr().out):
        assert ("a guess" in text) == (not is_known)


def test_warnings_come_first_and_a_failing_rule_is_a_note(monkeypatch):
    monkeypatch.setattr(layout_copy, "check", lambda _: 1 / 0)
    f, args = copying_loop()
    [program] = unpack(compile_hlo(f, *args).show()._document)["programs"]
    first, *_, last = program["findings"]
    assert (first["rule"], last["rule"], last["severity"]) == ("loop-copy", "layout-copy", "note")
    assert "ZeroDivisionError" in last["message"]


def test_check_ignores_a_rule_and_does_not_pass_a_failing_one(tmp_path, capsys, monkeypatch):
    f, args = copying_loop()
    path = str(compile_hlo(f, *args).save(tmp_path / "bad.hlo"))
    assert main(["check", path, "--ignore", "loop-copy"]) == 0
    assert main(["check", path, "--ignore", "loop-cpy"]) == 2
    assert "Did you mean 'loop-copy'?" in capsys.readouterr().err
    monkeypatch.setattr(layout_copy, "check", lambda _: 1 / 0)
    assert main(["check", path, "--ignore", "loop-copy"]) == 2
    assert "--ignore layout-copy" in capsys.readouterr().err
    assert main(["check", path, "--ignore", "loop-copy", "--ignore", "layout-copy"]) == 0


def test_the_command(tmp_path, capsys):
    f, args = copying_loop()
    path = compile_hlo(f, *args).save(tmp_path / "bad.hlo")
    assert main(["check", str(path)]) == 1
    place = f"helpers.py:{line_with('updated = table.at')}: warning: The loop copies"
    assert place in capsys.readouterr().out
    assert main(["check", "--json", str(path)]) == 1
    assert json.loads(capsys.readouterr().out)[0]["rule"] == "loop-copy"
    assert main(["check", str(FIXTURES / "tpu_v5e_jax0.10_merged.hlo")]) == 0
    assert main(["check", str(tmp_path / "missing")]) == 2
