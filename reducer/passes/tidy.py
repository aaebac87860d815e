"""Sort the nodes and make names unique across scopes, which the other passes count on."""

from reducer.graph.case import Case
from reducer.graph.tidy import tidied
from reducer.passes.context import Context
from reducer.search.edits import Edits, all_at_once


def tidy(case: Case, context: Context) -> Edits[str]:
    targets = [] if case.tidy else ["all"]
    return all_at_once(targets, lambda _: tidied(case), lambda _: "once its nodes are sorted and its names are unique")
