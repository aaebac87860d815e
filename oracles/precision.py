"""The precisions in which a builder may compute, as its flags and a provider's options ask for them."""

import re
from collections.abc import Iterable, Iterator
from enum import IntEnum

from oracles.flags import IO_FORMATS, Flag


class Precision(IntEnum):
    """Lowest first."""

    QUANTIZED = 0
    BF16 = 1
    FP16 = 2
    TF32 = 3
    FP32 = 4


WORDS = {
    **dict.fromkeys(("int8", "fp8", "int4", "fp4"), Precision.QUANTIZED),
    **dict.fromkeys(("bf16", "bfloat16"), Precision.BF16),
    **dict.fromkeys(("fp16", "float16"), Precision.FP16),
    "tf32": Precision.TF32,
}
ON = ("true", "1", "on", "yes")
STRONGLY_TYPED = ("--stronglyTyped", "--strongly-typed")
ON_A_DLA = ("--useDLACore", "--use-dla", "trt_dla_enable")  # which has no FP32
NAMES_TYPES = re.compile(r"precisions?$|types?$|IOFormats$", re.IGNORECASE)  # a flag whose values are types


def allowed_by(flags: Iterable[Flag]) -> set[Precision]:
    """Those below FP32. Under strong typing only the model's own types count."""
    flags = list(flags)
    found = {precision for flag in flags for precision in _asked(flag)}
    return found & {Precision.TF32} if any(flag.name in STRONGLY_TYPED for flag in flags) else found


def forbids_tf32(flags: Iterable[Flag]) -> bool:
    return any(flag.name == "--noTF32" or (flag.name == "use_tf32" and not _is_on(flag)) for flag in flags)


def _asked(flag: Flag) -> Iterator[Precision]:
    if flag.name == "--best":
        yield from (Precision.QUANTIZED, Precision.FP16)
    elif flag.name in ON_A_DLA:
        if _is_on(flag) or (flag.name == "--useDLACore" and flag.values != ("-1",)):
            yield Precision.FP16
    elif NAMES_TYPES.search(flag.name) and not _is_on(flag, bare=False):
        settings = [setting for _, setting in flag.entries] or flag.values
        named = _named_in(" ".join(settings))
        # INT8 inputs and outputs are left out of a comparison.
        yield from named - {Precision.QUANTIZED} if flag.name in IO_FORMATS else named
    elif _is_on(flag):
        yield from _named_in(flag.name)


def _is_on(flag: Flag, bare: bool = True) -> bool:
    """`bare` is the answer for one that has no value."""
    return flag.values[0].lower() in ON if flag.values else bare


def _named_in(text: str) -> set[Precision]:
    return {WORDS[word] for word in re.split(r"[^a-z0-9]+", text.lower()) if word in WORDS}
