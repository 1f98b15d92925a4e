"""Frames a second of the reference ResNet-9, in torch and in ONNX Runtime.

It is the network alone: reading, preparing and writing frames cost it nothing, though they are in our time.
"""

import tempfile
import warnings
from copy import deepcopy
from functools import partial

from speed_timing import rate


def translate(side_px: int, threads: int, seconds: float) -> dict[str, float]:
    import onnxruntime
    import torch

    from real2sim.models.generators import ReferenceGenerator
    from real2sim.models.tensors import fast_dtype

    torch.set_num_threads(threads)
    network = ReferenceGenerator(3).model.eval().requires_grad_(False)
    pixels, dtype, rates = torch.rand(1, 3, side_px, side_px), fast_dtype(torch.device("cpu")), {}
    for layout in (torch.contiguous_format, torch.channels_last):
        laid_out = deepcopy(network).to(dtype).to(memory_format=layout)
        with torch.inference_mode():
            rates[f"{dtype}, {layout}"] = rate(partial(laid_out, pixels.to(dtype, memory_format=layout)), seconds)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    with tempfile.NamedTemporaryFile(suffix=".onnx") as file, warnings.catch_warnings(action="ignore"):
        torch.onnx.export(network, (pixels,), file.name, input_names=["pixels"], dynamo=False)
        session = onnxruntime.InferenceSession(file.name, options, providers=["CPUExecutionProvider"])
    return rates | {"ONNX Runtime": rate(partial(session.run, None, {"pixels": pixels.numpy()}), seconds)}
