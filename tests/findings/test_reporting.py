"""How findings reach the user: their order, a guessed line, a rule that fails, and `check`."""

import json
import re

import jax
import pytest
from support.helpers import FIXTURES, copying_loop, line_with, unpack
from workloads import f32

from hloviz_nb import compile_hlo, load_hlo
from hloviz_nb.cli import main
from hloviz_nb.findings.rules import layout_copy
from hloviz_nb.findings.run import all_rules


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
    assert finding.source.line == 7
    assert finding.line_is_inferred == (not is_known)
    assert encoded.get("isInferred", False) == (not is_known)
    for text in (repr(finding), program.summary().rows()[-1]["text"], capsys.readouterr().out):
        assert ("a guess" in text) == (not is_known)


def test_warnings_come_first_and_a_failing_rule_is_a_note(monkeypatch):
    monkeypatch.setattr(layout_copy, "check", lambda _: 1 / 0)
    f, args = copying_loop()
    [program] = unpack(compile_hlo(f, *args).show()._document)["programs"]
    first, *_, last = program["findings"]
    assert first["rule"] == "loop-copy"
    assert last["rule"] == "layout-copy"
    assert last["severity"] == "note"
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


@pytest.fixture(scope="module")
def lookup():
    def f(table, ids):
        return jax.nn.one_hot(ids, len(table)) @ table

    return compile_hlo(f, f32(8192, 256), jax.ShapeDtypeStruct((1024,), "int32"))


def test_a_finding_holds_its_operations(lookup):
    [dot] = [op for op in lookup.findings()[0].operations if op.primitive == "dot_general"]
    assert dot.dims == (1024, 256)


def test_tab_offers_what_the_manual_says_of_a_finding(lookup):
    manual = (FIXTURES.parents[1] / "docs" / "api.md").read_text()
    [row] = re.findall(r"(?m)^\| `findings\(\)` \| A list of (.*): a dict", manual)
    assert set(dir(lookup.findings()[0])) == set(re.findall(r"`(\w+)`", row)) - {
        "Finding",
        "warning",
        "note",
    }


def write_dump(folder, program, number=1, stages=("lowered", "optimized")):
    for stage in stages:
        when = "before" if stage == "lowered" else "cpu_after"
        path = folder / f"module_000{number}.jit_f.{when}_optimizations.txt"
        path.write_text(program.text(stage))
    return str(folder)


def not_checked(stderr):
    """The rules that `check` names, by what they need."""
    found = re.findall(r"without (.+?): .* Not checked: (.+)\.", stderr)
    return {need: rules.split(", ") for need, rules in found}


def test_check_names_the_rule_that_a_dump_is_not_enough_for(lookup, tmp_path, capsys):
    assert lookup.findings()[0].rule == "dense-structure"
    assert main(["check", write_dump(tmp_path, lookup), "--json"]) == 0
    output, notes = capsys.readouterr()
    assert json.loads(output) == []
    assert list(not_checked(notes)) == ["the Python function"]
    assert "dense-structure" in not_checked(notes)["the Python function"]
    main(["check", str(tmp_path), "--ignore", "dense-structure"])
    assert "dense-structure" not in capsys.readouterr().err


def test_check_names_the_modules_that_lack_a_stage(lookup, tmp_path, capsys):
    write_dump(tmp_path, lookup, 1, ["lowered"])
    main(["check", write_dump(tmp_path, lookup, 2, ["optimized"])])
    notes = capsys.readouterr().err
    assert "loop-copy" in not_checked(notes)["optimized HLO"]
    assert "lost-sharding" in not_checked(notes)["the HLO from before optimization"]
    assert "on `module_0001.jit_f` without optimized HLO" in notes


def test_a_summary_says_what_was_not_checked(lookup):
    assert "could not run" not in str(lookup.summary())
    text = load_hlo(lookup.text()).summary().rows()[-1]["text"]
    assert "rules could not run without the Python function" in text
    assert "worth changing" not in text
    assert "Not all of the input was read" in str(load_hlo(lookup.text()[:-30]).summary())


def test_the_manual_lists_the_rules_that_need_the_function(lookup, tmp_path, capsys):
    manual = (FIXTURES.parents[1] / "docs" / "findings.md").read_text()
    on_files = manual.partition("and so work on files too")[2]
    main(["check", write_dump(tmp_path, lookup)])
    unchecked = not_checked(capsys.readouterr().err)["the Python function"]
    assert set(re.findall(r"(?m)^\| `([\w-]+)`", on_files)) == all_rules().keys() - unchecked
