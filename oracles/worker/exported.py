"""Read what trtexec's --exportOutput wrote, which is not always JSON. repro.py holds a copy of this."""

import re
from typing import Any, Dict, List

import numpy

EXPORTED = (
    rb'"name" : "(?P<name>[^\r\n]*)"\s*, "dimensions" : "(?P<shape>[^"]*)"\s*, "values" : \[ '
    rb"(?:Final shape is (?P<final>[^\r\n]*) reported by the output allocator\.\r?\n)?(?P<values>.*?) \]\r?\n  \}"
)


def read_exported(data: bytes, raw: List[str]) -> Dict[str, Any]:
    """The outputs named in `raw` have a byte for each value. Raises ValueError if the values do not fit the shape."""
    outputs = {}
    for found in re.finditer(EXPORTED, data, re.DOTALL):
        name, listed = found.group("name").decode(errors="replace"), found.group("values")
        shape = [int(size) for size in re.findall(rb"-?\d+", found.group("final") or found.group("shape"))]
        if name in raw:
            values = [float(byte) for byte in listed[:: len("x, ")]]
        else:
            values = [float(word.replace(b"(ind)", b"")) for word in listed.split(b",") if word.strip()]
        outputs[name] = numpy.array(values, float).reshape(shape)
    return outputs
