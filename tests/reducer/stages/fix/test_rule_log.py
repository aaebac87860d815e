"""Why a rule did nothing is never lost: neither its own reason, nor its fault."""

import pytest

import reducer
from reducer.rewrites import EXACT, Rule
from reducer.rewrites.rules import RULES
from reducer.stages.fix import stage
from tests.support import cli, holds, parse, report, saved, script

CUBE_ROOT = "g (float[3] x) => (float[3] y) <float third = {0.33}> { a = Abs(x)  [root] y = Pow(a, third) }"
PICK = "g (float[2, 3] x) => (float[2, 3] y) { [pick] y = Hardmax(x) }"
TYPO = Rule("typo", "has a mistake", EXACT, ("Hardmax",), lambda op, site: site.atribute("axis"))


@pytest.mark.slow
def test_a_reason_is_in_the_output_the_report_and_the_debug_log(tmp_path):
    refusing = script(tmp_path / "build", "import sys\nif b'Pow' in open(sys.argv[1], 'rb').read(): sys.exit('[E] no')")
    done = cli(saved(parse(CUBE_ROOT), tmp_path), "--fix", "--debug", "-o", "out", "--", refusing, "{}", cwd=tmp_path)
    assert done.returncode == 4, done.stderr
    assert "power, at `root`: no plainer form" in done.stdout
    assert "debug: power declines root: no plainer form" in done.stderr
    assert report(tmp_path / "out")["fix"]["declined"][0] == {
        "rule": "power",
        "node": "root",
        "reason": "no plainer form",
    }


def test_a_fault_fails_a_test(monkeypatch):
    monkeypatch.setattr(stage, "RULES", (TYPO, *RULES))
    with pytest.raises(AttributeError, match="atribute"):
        reducer.reduce(parse(PICK), oracle=holds("Hardmax"), fix=True)


def test_for_a_user_a_fault_is_shown_and_costs_only_that_rewrite(monkeypatch):
    monkeypatch.setattr(stage, "RULES", (TYPO, *RULES))
    monkeypatch.delenv("REDUCE_STRICT")
    with pytest.warns(UserWarning, match="the rule typo raised AttributeError.*a fault of reduce itself"):
        result = reducer.reduce(parse(PICK), oracle=holds("Hardmax"), fix=True)
    fix = result.report["fix"]
    assert [change["rule"] for change in fix["changes"]] == ["hardmax"]
    assert [fault.split(":")[0] for fault in fix["faults"]] == ["the rule typo, at `pick`, raised AttributeError"]
    assert "Faults of reduce itself" in result._repr_html_()
