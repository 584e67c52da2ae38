"""The adapter for Paddle 2 and later, which with_paddle.py chooses."""

from typing import Any, Dict, List, Optional

import paddle
from harness import Answer, Description, Step, cudnn_version
from paddle.nn import functional


def describe() -> Description:
    has_cuda = paddle.is_compiled_with_cuda()
    built_with: Dict[str, str] = {}
    loaded: Dict[str, Optional[str]] = {}
    # Releases before 2.2 do not say what they were built with.
    if has_cuda and hasattr(paddle.version, "cudnn"):
        built_with = {"cudart": paddle.version.cuda(), "cudnn": paddle.version.cudnn()}
    if has_cuda:
        number = paddle.get_cudnn_version()
        loaded["cudnn"] = cudnn_version(number) if number else None
    return Description(paddle.__version__, has_cuda, built_with, loaded)


def select(gpu: bool) -> bool:
    paddle.set_device("gpu" if gpu else "cpu")
    return True


def variable(array: Any) -> Any:
    """Returns a tensor whose gradient is tracked."""
    return paddle.to_tensor(array, stop_gradient=False)


def gpu_name() -> str:
    cuda = getattr(paddle.device, "cuda", None)
    return str(cuda.get_device_name()) if cuda and hasattr(cuda, "get_device_name") else "GPU 0"


def answer(tensors: List[Any]) -> Answer:
    """Wraps the outputs, with the GPU that holds them."""
    on_gpu = all(tensor.place.is_gpu_place() for tensor in tensors)
    return Answer([tensor.numpy() for tensor in tensors], gpu_name() if on_gpu else None)


def backward(y: Any, dy: Any, variables: List[Any]) -> Answer:
    """Answers with y, followed by the gradient of each variable."""
    return answer([y, *paddle.grad(y, variables, grad_outputs=paddle.to_tensor(dy))])


def max_pool(x: Any, dy: Any) -> Answer:
    x = variable(x)
    return backward(functional.max_pool2d(x, 3, stride=2, padding=1), dy, [x])


def average_pool(x: Any, dy: Any) -> Answer:
    x = variable(x)
    return backward(functional.avg_pool2d(x, 3, stride=2, padding=1, exclusive=False), dy, [x])


def batch_norm(x: Any, dy: Any, scale: Any, bias: Any) -> Answer:
    x, scale, bias = variable(x), variable(scale.ravel()), variable(bias.ravel())
    mean, variance = paddle.zeros(scale.shape), paddle.ones(scale.shape)
    y = functional.batch_norm(x, mean, variance, scale, bias, training=True)
    return backward(y, dy, [x, scale, bias])


class Block(paddle.nn.Layer):  # type: ignore[misc]
    """A convolution, batch norm and average pooling."""

    def __init__(self, weights: Any) -> None:
        super().__init__()
        self.conv = paddle.nn.Conv2D(weights.shape[1], weights.shape[0], 3, padding=1, bias_attr=False)
        self.conv.weight.set_value(weights)
        self.norm = paddle.nn.BatchNorm2D(weights.shape[0])

    def forward(self, x: Any) -> Any:
        return functional.avg_pool2d(self.norm(self.conv(x)), 3, stride=2, padding=1, exclusive=False)


def train_step(x: Any, weights: Any, dy: Any) -> Step:
    model, x, dy = Block(weights), paddle.to_tensor(x), paddle.to_tensor(dy)
    return lambda: answer(paddle.grad(model(x), [model.conv.weight], grad_outputs=dy))
