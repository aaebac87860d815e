"""Bisection, chunking and scheduling. Nothing here knows of ONNX."""
