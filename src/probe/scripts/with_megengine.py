"""The adapter for MegEngine."""

# harness.py calls describe() for the framework's versions, select() to choose the GPU or the CPU,
# and one function for each test case. The outputs are then compared with a reference.
# docs/reference/frameworks.md specifies each function.

import os
from typing import Any, Callable, Dict, List, Optional

import megengine
from harness import Answer, Description, Step, cuda_version, cudnn_seen_by, cudnn_version
from megengine import device, functional
from megengine.autodiff import GradManager


def describe() -> Description:
    if not hasattr(device, "get_cuda_version"):
        # Releases before 1.11 do not say what they were built with. All of their wheels have CUDA.
        return Description(megengine.__version__, True, {}, {})
    # These are the versions that it was built with.
    cuda, cudnn = device.get_cuda_version(), device.get_cudnn_version()
    if cuda <= 0:
        return Description(megengine.__version__, False, {}, {})
    # MegEngine asserts that the cuDNN it loaded is the one it was built with, but only once it has
    # a GPU. So the loaded version is read here.
    seen = cudnn_seen_by(os.path.join(os.path.dirname(megengine.__file__), "core/lib/libmegengine_shared.so"))
    loaded: Dict[str, Optional[str]] = {"cudnn": cudnn_version(seen)} if seen else {}
    return Description(
        megengine.__version__, True, {"cudart": cuda_version(cuda), "cudnn": cudnn_version(cudnn)}, loaded
    )


def select(gpu: bool) -> bool:
    # With a GPU, no device is forced, so that a silent fall-back to the CPU shows as it would for a
    # user.
    if not gpu:
        megengine.set_default_device("cpu0")
    return True


def answer(tensors: List[Any]) -> Answer:
    """Wraps the outputs, with the GPU that holds them."""
    # Every release has the physical device in its repr, as in `CompNode("gpu0:0" from "xpux:0")`.
    gpu = None
    if all('"gpu' in repr(tensor.device) for tensor in tensors):
        is_named = hasattr(device, "get_cuda_device_property")
        gpu = device.get_cuda_device_property(0).name if is_named else "GPU"
    return Answer([tensor.numpy() for tensor in tensors], gpu)


def differentiate(function: Callable[..., Any], dy: Any, variables: List[Any]) -> List[Any]:
    """Returns the result of `function`, followed by the gradient of each variable."""
    with GradManager().attach(variables) as manager:
        y = function(*variables)
        manager.backward(y, dy)
    tensors = [y] + [variable.grad for variable in variables]
    for variable in variables:
        variable.grad = None
    return tensors


def backward(function: Callable[..., Any], dy: Any, *inputs: Any) -> Answer:
    return answer(
        differentiate(function, megengine.Tensor(dy), [megengine.Tensor(array) for array in inputs])
    )


def average(x: Any) -> Any:
    return functional.avg_pool2d(x, 3, 2, 1, mode="average")


def normalise(x: Any, scale: Any = None, bias: Any = None) -> Any:
    return functional.batch_norm(x, weight=scale, bias=bias, training=True)


def max_pool(x: Any, dy: Any) -> Answer:
    return backward(lambda x: functional.max_pool2d(x, 3, 2, 1), dy, x)


def average_pool(x: Any, dy: Any) -> Answer:
    return backward(average, dy, x)


def batch_norm(x: Any, dy: Any, scale: Any, bias: Any) -> Answer:
    return backward(normalise, dy, x, scale, bias)


def train_step(x: Any, weights: Any, dy: Any) -> Step:
    x, weights, dy = (megengine.Tensor(array) for array in (x, weights, dy))

    def block(weights: Any) -> Any:
        return average(normalise(functional.conv2d(x, weights, padding=1)))

    return lambda: answer(differentiate(block, dy, [weights])[1:])
