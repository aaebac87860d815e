from tests.reducer.rewrites.instances import control, fused, learned, numeric, older, picking, quantized, spatial
from tests.reducer.rewrites.instances.making import MAKERS

__all__ = ["MAKERS", "control", "fused", "learned", "numeric", "older", "picking", "quantized", "spatial"]
