"""report.json."""

import math
from typing import Any

from oracles.profile import profiles_as_json
from reducer.report.data import Inventory, OnRelease, OtherFailure, Report

FORMAT = 1


def as_json(report: Report) -> dict[str, Any]:
    explanation, passing = report.explanation, report.explanation.passing
    optional = {
        "reason": report.reason,
        "failure_rate": report.rate and {"failures": report.rate[0], "builds": report.rate[1]},
        "passing": passing and {"edit": passing.edit, "command": passing.command, **passing.settings},
        "releases": list(map(_release, explanation.releases)),
        "repro": report.repro and report.repro.shown,
        "no_zip": report.no_zip,
        "origins": report.confirmed and {"nodes": report.origins, **report.renamed},
        "inventory": report.inventory and _inventory(report.inventory),
        "comparison": report.compared and strict(report.compared.to_json()),
        "fix": report.fix and strict(report.fix.to_json()),
    }
    return {
        "format": FORMAT,
        "status": report.status,
        "confirmed": report.confirmed,
        "builder": report.builder,
        "signature": report.signature.to_json(),
        "blame": {"on": explanation.blame.on, "why": explanation.blame.why},
        "nodes": report.case.nodes,
        "original_nodes": report.original_nodes,
        "bytes": report.size,
        **profiles_as_json(report.profiles),
        "flags": [str(flag) for flag in report.case.flags],
        "builds": report.builds,
        "seconds": round(report.seconds, 3),
        "building_seconds": round(report.building_seconds, 3),
        "checks": dict(explanation.checks),
        "needs": list(explanation.needs),
        "other_failures": list(map(_other, explanation.others)),
        "kept": list(report.kept),
        "zip": list(report.zipped),
        **{key: value for key, value in optional.items() if value},
        "progress": [moment._asdict() for moment in report.progress],
    }


def strict(data: Any) -> Any:
    """JSON has no tuples, and no numbers that are not finite."""
    if isinstance(data, dict):
        return {key: strict(value) for key, value in data.items()}
    if isinstance(data, list | tuple):
        return [strict(item) for item in data]
    return str(data) if isinstance(data, float) and not math.isfinite(data) else data


def _release(release: OnRelease) -> dict[str, str]:
    original = {"original": release.original} if release.original else {}
    return {"builder": release.builder, "outcome": release.outcome, **original}


def _other(other: OtherFailure) -> dict[str, Any]:
    example = {"example": other.example} if other.example else {}
    return {**other.signature.to_json(), "public": other.public, **other.settings, **example}


def _inventory(inventory: Inventory) -> dict[str, Any]:
    failures = [
        entry.signature.to_json() | {"operators": [*entry.operators], "nodes": [*entry.nodes], "folder": entry.folder}
        for entry in inventory.failures
    ]
    return {"failures": failures, "rest_builds": inventory.rest_builds, "rest": inventory.rest}
