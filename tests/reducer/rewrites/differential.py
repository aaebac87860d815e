"""Apply each rule to random instances, and compare the two models by code that shares nothing with the check."""

import itertools
import zlib

import numpy as np
from onnxruntime.capi import onnxruntime_pybind11_state as errors

from reducer.rewrites.contract import CaseRewrite, Guarantee
from reducer.rewrites.rules import RULES
from tests.reducer.rewrites.instances import MAKERS
from tests.reducer.rewrites.support import analysis_of, run, sites

NODE_RULES = {rule.name: rule for rule in RULES if not isinstance(rule.rewrite, CaseRewrite)}
REJECTED = (errors.Fail, errors.InvalidArgument, errors.RuntimeException)
SLACK = {"float16": 4e-3, "float32": 2e-5}
MOST_DRAWS = 100  # for one instance that the rule takes


def instances(rule, count):
    """Each with the feeds that the original runs on, and its outputs on them. The same on every run."""
    for number in range(count):
        for draw in itertools.count():
            assert draw < MOST_DRAWS, f"{rule.name} declines every instance"
            instance = MAKERS[rule.name](
                np.random.default_rng([zlib.crc32(rule.name.encode()), number, draw]), rule.name
            )
            if sites(rule, analysis_of(instance.model, instance.profile)) and (runs := _runs(instance)):
                break
        yield instance._replace(feeds=[feed for feed, _ in runs]), [outputs for _, outputs in runs]


def _runs(instance):
    found = []
    for feed in instance.feeds:
        try:
            found.append((feed, run(instance.meant or instance.model, feed, instance.reference)))
        except REJECTED:  # the original fails there, so nothing is promised
            continue
    return found


def difference(rule, got, want, times=1):
    """Empty if the outputs are the same, as far as the rule promises. `times` loosens the rounding."""
    for found, expected in zip(got, want, strict=True):
        if (found.dtype, found.shape) != (expected.dtype, expected.shape):
            return f"{found.dtype}{found.shape}, not {expected.dtype}{expected.shape}"
        if rule.requantizes:  # a value between two levels may go to either, and few lie there
            off = np.abs(found.astype(int) - expected)
            if off.max(initial=0) > 1 or off.sum() > 1 + off.size // 100:
                return f"{found}, not {expected}"
            continue
        is_exact = rule.guarantee in (Guarantee.EXACT, Guarantee.BOUNDED_SIZE) or expected.dtype.kind != "f"
        slack = 0 if is_exact else times * SLACK[expected.dtype.name]
        largest = float(np.abs(expected[np.isfinite(expected)].astype(float)).max(initial=0))
        if not (
            np.allclose(found, expected, slack, slack * largest, True)
            if slack
            else np.array_equal(found, expected, expected.dtype.kind == "f")
        ):
            return f"{found}, not {expected}"
    return ""
