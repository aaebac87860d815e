"""A runtime in this process, whose faults a test plants."""

from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun


def _kernel(operator, compute):
    return type(operator, (OpRun,), {"op_domain": "", "_run": lambda self, x, **_: (compute(x).astype(x.dtype),)})


def faulty(**computes):
    """A runtime in which these operators compute something else."""
    kernels = [_kernel(operator, compute) for operator, compute in computes.items()]
    return lambda model, inputs: ReferenceEvaluator(model, new_ops=kernels).run(None, inputs)
