"""What the failure needs, told by the single edits after which the model built."""

import re
from collections import Counter
from collections.abc import Hashable, Sequence

from reducer.graph import walk
from reducer.graph.case import Case
from reducer.passes.context import OBVIOUS
from reducer.report.privacy import reveals_no_more
from reducer.stages.explain.edited import Edited

LINES = 6
OF_ONE_KIND = 2
ENOUGH = 2  # lines, after which an obvious one is not worth its place


def _telling(cures: Sequence[Edited]) -> list[Edited]:
    return sorted((cure for cure in cures if cure.insight), key=lambda cure: -cure.insight)


def needs(cures: Sequence[Edited]) -> list[str]:
    """The labels of the most telling cures. Of several tries at one thing, the closest, which comes last."""
    chosen: dict[Hashable, Edited] = {}
    kinds: Counter[str] = Counter()
    models: set[str] = set()
    for cure in _telling(cures):
        subject = cure.kind, cure.subject
        is_new = cure.case.digest not in models and all(cure.label != other.label for other in chosen.values())
        models.add(cure.case.digest)
        if subject in chosen:
            chosen[subject] = cure
        elif is_new and kinds[cure.kind] < OF_ONE_KIND and (cure.insight > OBVIOUS or len(chosen) < ENOUGH):
            kinds[cure.kind] += 1
            chosen[subject] = cure
    return list(dict.fromkeys(cure.label for cure in chosen.values()))[:LINES]


def in_users_names(line: str, case: Case) -> str:
    """Names stand between backticks. One that the reduction added stays."""
    provenance = case.provenance
    nodes = {node.name: origin for node in walk.all_nodes(case.model) if (origin := provenance.origin(node))}
    users = {name: f"`{provenance.tensors[name]}`" for name in case.names if name in provenance.tensors}
    for name, origin in nodes.items():
        users[name] = f"`{origin.name}`" if origin.name else f"the {origin.op_type} that makes `{origin.output}`"
    return re.sub("`([^`]*)`", lambda found: users.get(found[1], found[0]), line)


def nearest_passing(cures: Sequence[Edited], case: Case) -> Edited | None:
    """The cure that changes least, among those that hold nothing more of the user's."""
    safe = [cure for cure in _telling(cures) if reveals_no_more(cure.case, case)]
    return min(safe, key=lambda cure: (cure.case.model is case.model, abs(case.nodes - cure.case.nodes)), default=None)
