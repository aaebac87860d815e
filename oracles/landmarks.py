"""The places that a build passes, by which one can tell that it has got past a failure."""

from enum import Enum
from typing import Any


class Landmark(str, Enum):
    """In the order in which a build reaches them."""

    PARSED = "parsed"
    OPTIMIZED = "optimized"  # the graph is optimized, and tactics are about to be timed
    TIMED = "timed"


# Text in TensorRT's log, at its default or its verbose level.
IN_LOGS = {
    "Finished parsing network model": Landmark.PARSED,
    "Finish parsing network model": Landmark.PARSED,
    "Local timing cache in use": Landmark.OPTIMIZED,
    "Global timing cache in use": Landmark.OPTIMIZED,
    "Detected invalid timing cache": Landmark.OPTIMIZED,
    "Constructing optimization profile number": Landmark.OPTIMIZED,
    "Formats and tactics selection completed": Landmark.TIMED,
    " output network tensors": Landmark.TIMED,
}
# Phases that the Python API's progress monitor announces.
IN_PHASES = {
    "Computing profile costs": Landmark.OPTIMIZED,
    "Timing tactics": Landmark.OPTIMIZED,
    "Determining refit engines": Landmark.TIMED,
}


def beyond(reached: tuple[Landmark, ...]) -> tuple[Landmark, ...]:
    """The landmarks that come after all of these."""
    order = tuple(Landmark)
    furthest = max(map(order.index, reached), default=-1)
    return order[furthest + 1 :]


def for_the_worker(stop_at: tuple[Landmark, ...], after_calibration: bool) -> dict[str, Any]:
    signs = {"parsed": Landmark.PARSED, "optimized": Landmark.OPTIMIZED, "in_logs": IN_LOGS, "in_phases": IN_PHASES}
    return {**signs, "stop_at": stop_at, "after_calibration": after_calibration}
