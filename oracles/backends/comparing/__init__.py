"""Run a model on given values, and compare its outputs with those of unoptimized onnxruntime."""
