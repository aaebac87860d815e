"""Loading, indexing, cutting, observing and validating ONNX graphs."""
