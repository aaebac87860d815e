"""Building with the Python API of TensorRT or TensorRT-RTX."""
