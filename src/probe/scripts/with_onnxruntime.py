"""The adapter for ONNX Runtime.

It lists CUDA as available even when that cannot load, so only its profile shows what ran a node.
"""

# harness.py calls describe() for the framework's versions, select() to choose the GPU or the CPU,
# and one function for each test case. The outputs are then compared with a reference.
# docs/reference/frameworks.md specifies each function.

import importlib
import json
import os
import sys
import tempfile
from typing import Any, Dict, List

import onnxruntime
from harness import Answer, Description, Step

CUDA, CPU = "CUDAExecutionProvider", "CPUExecutionProvider"
WINDOW: Dict[str, Any] = {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1, 1, 1, 1]}
settings = {"providers": [CPU]}

# This is the vendor's way to use NVIDIA's wheels. Anywhere else it could hide what a program loads.
if "KNOWNGOOD_AS_INSTALLED" in os.environ and hasattr(onnxruntime, "preload_dlls"):
    onnxruntime.preload_dlls()


def model_of(nodes: List[Any], shape: Any, constants: Dict[str, Any]) -> bytes:
    """Returns a serialised model whose nodes lead from the input x to the output y."""
    from onnx import TensorProto, helper, numpy_helper

    x = helper.make_tensor_value_info("x", TensorProto.FLOAT, shape)
    y = helper.make_tensor_value_info("y", TensorProto.FLOAT, None)
    tensors = [numpy_helper.from_array(values, name) for name, values in constants.items()]
    graph = helper.make_graph(nodes, "pass", [x], [y], tensors)
    return bytes(
        helper.make_model(
            graph, ir_version=7, opset_imports=[helper.make_opsetid("", 13)]
        ).SerializeToString()
    )


def node(*arguments: Any, **attributes: Any) -> Any:
    return importlib.import_module("onnx.helper").make_node(*arguments, **attributes)


def relu_model() -> bytes:
    """Returns a model of one node. It is spelled out, since `doctor` must not need the onnx package."""

    def field(number: int, content: bytes) -> bytes:
        return bytes([number << 3 | 2, len(content)]) + content

    # The numbers are those of onnx.proto. Both tensors are of type 1, float.
    x, y = (field(1, name) + field(2, field(1, b"\x08\x01")) for name in (b"x", b"y"))
    relu = field(1, b"x") + field(2, b"y") + field(4, b"Relu")
    graph = field(1, relu) + field(2, b"relu") + field(11, x) + field(12, y)
    ir_version_7, opset_13 = b"\x08\x07", field(8, b"\x10\x0d")
    return ir_version_7 + field(7, graph) + opset_13


def complaints_of_cuda_provider() -> str:
    """Returns what the CUDA provider logs as it starts. It only logs a library that fails to load."""
    with tempfile.TemporaryFile("w+") as log:
        before = os.dup(2)
        os.dup2(log.fileno(), 2)
        try:
            onnxruntime.InferenceSession(relu_model(), providers=[CUDA, CPU])
        finally:
            os.dup2(before, 2)
        log.seek(0)
        return log.read()


def describe() -> Description:
    if CUDA not in onnxruntime.get_available_providers():
        return Description(onnxruntime.__version__, False, {}, {})
    complaints = complaints_of_cuda_provider()
    sys.stderr.write(complaints)
    for line in complaints.splitlines():
        if "Failed to load library" in line or "Error loading" in line:
            raise OSError(line[max(line.find("Failed to load library"), 0) :])
    cuda = getattr(onnxruntime, "cuda_version", None)
    return Description(onnxruntime.__version__, True, {"cudart": cuda} if cuda else {}, {})


def select(gpu: bool) -> bool:
    settings["providers"] = [CUDA, CPU] if gpu else [CPU]
    return True


def step_of(nodes: List[Any], x: Any, **constants: Any) -> Step:
    """Returns a step that runs the nodes. One profiled run first shows which device does the work."""
    options = onnxruntime.SessionOptions()
    options.enable_profiling = True
    options.profile_file_prefix = os.path.join(tempfile.mkdtemp(), "profile")
    session = onnxruntime.InferenceSession(
        model_of(nodes, x.shape, constants), options, settings["providers"]
    )
    # Otherwise a run that fails on the GPU is quietly repeated on the CPU.
    session.disable_fallback()
    session.run(None, {"x": x})
    with open(session.end_profiling(), encoding="utf-8") as file:
        providers = {
            event["args"]["provider"] for event in json.load(file) if "provider" in event.get("args", {})
        }
    gpu = "GPU 0" if providers == {CUDA} else None
    return lambda: Answer(session.run(None, {"x": x}), gpu)


def average(source: str) -> Any:
    """Returns the node that average-pools the tensor named `source` into y."""
    return node("AveragePool", [source], ["y"], count_include_pad=1, **WINDOW)


def max_pool_forward(x: Any) -> Answer:
    return step_of([node("MaxPool", ["x"], ["y"], **WINDOW)], x)()


def average_pool_forward(x: Any) -> Answer:
    return step_of([average("x")], x)()


def batch_norm_forward(x: Any, scale: Any, bias: Any, mean: Any, variance: Any) -> Answer:
    constants = {
        "scale": scale.ravel(),
        "bias": bias.ravel(),
        "mean": mean.ravel(),
        "variance": variance.ravel(),
    }
    return step_of([node("BatchNormalization", ["x", *constants], ["y"])], x, **constants)()


def forward_step(x: Any, weights: Any) -> Step:
    conv = node("Conv", ["x", "weights"], ["convolved"], pads=[1, 1, 1, 1])
    return step_of([conv, average("convolved")], x, weights=weights)
