"""The list of rules, against the manual."""

from reducer.rewrites.rules import RULES
from tests.support import ROOT


def test_names_are_distinct():
    assert len({rule.name for rule in RULES}) == len(RULES)


def test_the_manual_gives_each_rule_its_guarantee():
    rows = [
        line.split(" | ") for line in (ROOT / "docs" / "rewrites.md").read_text().splitlines() if line.startswith("| `")
    ]
    documented = {(row[0].strip("| `"), row[1]) for row in rows if len(row) == 3}
    assert documented == {(rule.name, rule.guarantee.value) for rule in RULES}
