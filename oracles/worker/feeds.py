from typing import Any, List, Optional

import numpy


def feed(dtype: str, shape: List[int], values: Optional[List[Any]], truth: bool, container: str) -> Any:
    """One input: the values if they fit, else a ramp for floats, `truth` for booleans, and ones."""
    count = int(numpy.prod(shape))
    items: Any = values
    if values is None or len(values) != count:
        ramp = numpy.resize(numpy.arange(1, 18) / 17, count)
        items = ramp if "float" in dtype else numpy.full(count, truth if dtype == "bool" else 1)
    array = numpy.array(items).astype(str if dtype == "object" else dtype).reshape(shape)
    return [array, array] if container == "sequence" else array
