"""What a log says of the engine's memory and time."""

import re

MEMORY = re.compile(r"Total Activation Memory: (\d+)")
LATENCY = re.compile(r"(?<!2[DH] )Latency: min = ([\d.]+(?:e[-+]?\d+)?) ms")  # with the copies, and not of those alone


def engine_bytes(output: str) -> int | None:
    """Of its activations at the profile's max; with several profiles, the most."""
    return max(map(int, MEMORY.findall(output)), default=None)


def engine_seconds(output: str) -> float | None:
    found = LATENCY.search(output)
    return float(found[1]) / 1000 if found else None
