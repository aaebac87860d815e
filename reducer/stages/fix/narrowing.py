"""The concession `narrower-profile`: the same model, built for fewer sizes."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from oracles.profile import Profile, Range
from reducer.graph.case import Case
from reducer.stages.fix.judge import Outcome

Span = tuple[int, int, int]  # dimensions with one range are taken to be one, and move together
Profiles = tuple[Profile, ...]
BISECTIONS = 3
MOST_SPANS = 4


def narrowest_needed(case: Case, outcome_of: Callable[[Case], Outcome]) -> Profiles | None:
    """Freeze every size at its opt point. If that builds, give back as much of each range as still does."""
    profiles = case.profiles

    def builds(others: Profiles) -> bool:
        return outcome_of(replace(case, profiles=others)).cured

    spans = _spans(case)
    narrowed: dict[Span, Span] = {span: (span[1],) * 3 for span in spans}
    if not spans or not builds(_with(profiles, narrowed)):
        return None

    def accepted(span: Span, end: int, size: int) -> bool:
        low, middle, high = narrowed[span]
        wider = {**narrowed, span: (size, middle, high) if end == 0 else (low, middle, size)}
        is_original = all(old == new for old, new in wider.items())
        if is_original or not builds(_with(profiles, wider)):
            return False
        narrowed.update(wider)
        return True

    for span in spans[:MOST_SPANS]:
        for end in (2, 0):
            good, bad = span[1], span[end]
            if good == bad or accepted(span, end, bad):
                continue
            for _ in range(BISECTIONS):
                if abs(bad - good) > 1:
                    middle = (good + bad) // 2
                    good, bad = (middle, bad) if accepted(span, end, middle) else (good, middle)
    return _with(profiles, narrowed)


def _spans(case: Case) -> list[Span]:
    spans = (span for ranges in case.ranges for bounds in ranges.values() for span in zip(*bounds))
    return list(dict.fromkeys(span for span in spans if span[0] != span[2]))


def _with(profiles: Profiles, narrowed: Mapping[Span, Span]) -> Profiles:
    def changed(ranges: Mapping[str, Range]) -> dict[str, Range]:
        columns = {name: [narrowed.get(span, span) for span in zip(*bounds)] for name, bounds in ranges.items()}
        return {name: Range(*zip(*spans)) if spans else ranges[name] for name, spans in columns.items()}

    return tuple(Profile(changed(profile.shapes), changed(profile.values)) for profile in profiles)
