"""What the failure needs, told by the single edits after which the model built."""

from collections import Counter
from collections.abc import Sequence

from reducer.graph.case import Case
from reducer.report.privacy import reveals_no_more
from reducer.stages.minimize.space import Step

LINES = 6
OF_ONE_KIND = 2


def _telling(cures: Sequence[Step]) -> list[Step]:
    return sorted((step for step in cures if step.kind.insight), key=lambda step: -step.kind.insight)


def needs(cures: Sequence[Step]) -> list[str]:
    """The most telling first. Of several tries at one number, the closest, which comes last."""
    lines: dict[str, str] = {}
    kinds: Counter[str] = Counter()
    models: set[str] = set()
    for step in _telling(cures):
        subject = "".join(
            part if at % 2 else "".join(filter(str.isalpha, part)) for at, part in enumerate(step.label.split("`"))
        )
        if subject in lines or (step.case.digest not in models and kinds[step.kind.title] < OF_ONE_KIND):
            kinds[step.kind.title] += subject not in lines
            lines[subject] = f"builds {step.label}"
            models.add(step.case.digest)
    return list(lines.values())[:LINES]


def nearest_passing(cures: Sequence[Step], case: Case) -> Step | None:
    """The cure that changes least, among those that add no value recorded from the user's model."""
    safe = [step for step in _telling(cures) if reveals_no_more(step.case, case)]
    return min(safe, key=lambda step: (step.case.model is case.model, case.nodes - step.case.nodes), default=None)
