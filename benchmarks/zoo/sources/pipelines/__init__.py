"""Networks together with their pre- and post-processing, as people write them in PyTorch.

Each is a module with the class attribute `inputs`, and `is_scripted` if it has control flow. A new one goes in the
`PIPELINES` of its file.
"""

import re

import numpy as np

from benchmarks.zoo.sources.pipelines import (
    detection,
    generation,
    graphs,
    images,
    inspection,
    motion,
    points,
    recommenders,
    science,
    series,
    speech,
    text,
)
from benchmarks.zoo.subject import Subject

FIELDS = (
    detection,
    generation,
    graphs,
    images,
    inspection,
    motion,
    points,
    recommenders,
    science,
    series,
    speech,
    text,
)
BY_NAME = {
    re.sub(r"(?<=.)(?=[A-Z])", "-", pipeline.__name__).lower(): pipeline
    for field in FIELDS
    for pipeline in field.PIPELINES
}


def architectures() -> list[str]:
    return list(BY_NAME)


def make(architecture: str, random: np.random.Generator) -> Subject:
    pipeline = BY_NAME[architecture]
    return Subject(pipeline(), pipeline.inputs, getattr(pipeline, "is_scripted", False))
