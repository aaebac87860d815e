"""The result under other releases, since "try the latest version" is always the first reply."""

from collections.abc import Callable
from dataclasses import replace
from threading import Event

from oracles.errors import ReduceError
from oracles.flags import ROLES
from oracles.logs.signature import Signature
from oracles.request import Request
from oracles.target import failures_of
from oracles.tensorrt.oracle import TensorRTOracle
from reducer.builders import bearing


def outcome_on(
    oracle: TensorRTOracle, request: Request, failure: Signature, scrub: Callable[[str], str]
) -> dict[str, str]:
    flags = bearing(request.flags)
    aside = " (built without the command's flags)" * any(flag.name not in ROLES for flag in request.flags)
    try:
        oracle.check(flags)
        found = failures_of(oracle.build(replace(request, flags=tuple(flags)), Event()), opaque=False)
    except ReduceError as error:
        return {"builder": oracle.name, "outcome": f"not built: {scrub(str(error))}"}
    if not found:
        outcome = "builds"
    elif any(one.id == failure.id or (one.kind == "crash" and one.expression == failure.expression) for one in found):
        outcome = "same failure" if failure.kind != "crash" else f"also crashes with {failure.expression}"
    else:
        outcome = f"other failure: {scrub(found[0].message[:200])}"
    return {"builder": oracle.name, "outcome": outcome + aside}
