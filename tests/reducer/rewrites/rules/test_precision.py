import pytest

from oracles.flags import Flag
from reducer.rewrites.analysis import Analysis
from reducer.rewrites.declining import Declined
from reducer.rewrites.rules.precision import keep_in_fp32
from tests.support import case_of, surroundings

CASE = case_of("g (float[4] x) => (float[4] y) { [square] y = Mul (x, x) }", flags=(Flag("--fp16"),))


@pytest.mark.parametrize(
    ("release", "takes_trtexec_flags", "outcome"),
    [
        ("10.3.0", True, "--stronglyTyped"),
        ("10.3.0", False, "--strongly-typed"),
        ("8.6.1", True, "--layerPrecisions"),
        ("8.6.1", False, None),
        ("8.2.1", True, None),
    ],
)
def test_fp32_is_asked_for_only_in_a_way_that_the_release_has(release, takes_trtexec_flags, outcome):
    analysis = Analysis(CASE, surroundings(release=release, takes_trtexec_flags=takes_trtexec_flags))
    if outcome:
        assert outcome in [flag.name for flag in keep_in_fp32(analysis, ["y"]).flags]
    else:
        with pytest.raises(Declined, match="no flag for one layer"):
            keep_in_fp32(analysis, ["y"])
