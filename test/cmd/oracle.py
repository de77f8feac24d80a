"""The right answers, from ONNX Runtime in float, and the distance from them."""

import numpy as np
import onnxruntime


def plain_session(model):
    """Of a file or of its bytes, with none of ONNX Runtime's graph optimizations."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model, options)


def float_logits(model, samples):
    """The samples' logits, flat and end to end."""
    session = plain_session(model)
    name = session.get_inputs()[0].name
    return np.concatenate([session.run(None, {name: sample})[0].ravel() for sample in samples])


def sqnr_db(expected, actual):
    expected = expected.astype(np.float64)
    return 10 * np.log10(np.sum(expected**2) / (np.sum((expected - actual) ** 2) + 1e-60))
