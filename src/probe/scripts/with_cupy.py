"""The adapter for CuPy. It has no autograd, so the passes are array operations, which NVRTC compiles."""

# harness.py calls describe() for the framework's versions, select() to choose the GPU or the CPU,
# and one function for each test case. The outputs are then compared with a reference.
# docs/reference/frameworks.md specifies each function.

import importlib
from typing import Any, List

import cupy
from harness import Answer, Description, Step, cuda_version

# Every pooling has a 3×3 window and a stride of 2. It and the convolution pad H and W by 1.
PADDING = ((0, 0), (0, 0), (1, 1), (1, 1))


def describe() -> Description:
    # CuPy imports without any CUDA, and opens these two when it first computes.
    cupy.cuda.nvrtc.getVersion()
    importlib.import_module("cupy_backends.cuda.libs.cublas")
    return Description(
        cupy.__version__, True, {"cudart": cuda_version(cupy.cuda.driver.get_build_version())}, {}
    )


def select(gpu: bool) -> bool:
    return gpu


def answer(*arrays: Any) -> Answer:
    """Wraps the outputs, with the GPU that holds them."""
    name = cupy.cuda.runtime.getDeviceProperties(arrays[0].device.id)["name"]
    return Answer([array.get() for array in arrays], name.decode())


def taps(padded: Any, output: Any) -> List[Any]:
    """Returns a view for each element of the 3×3 window, holding its input at every window position."""
    rows, columns = output.shape[2:]
    return [padded[:, :, i : i + 2 * rows : 2, j : j + 2 * columns : 2] for i in range(3) for j in range(3)]


def max_pool(x: Any, dy: Any) -> Answer:
    x, dy = cupy.pad(cupy.asarray(x), PADDING, constant_values=-cupy.inf), cupy.asarray(dy)
    y, dx = cupy.stack(taps(x, dy)).max(axis=0), cupy.zeros_like(x)
    for covered, gradient in zip(taps(x, dy), taps(dx, dy)):
        gradient += dy * (covered == y)
    return answer(y, dx[:, :, 1:-1, 1:-1])


def spread(x: Any, dy: Any) -> Any:
    """Returns the gradient of average pooling."""
    dx = cupy.pad(cupy.zeros_like(x), PADDING)
    for gradient in taps(dx, dy):
        gradient += dy / 9
    return dx[:, :, 1:-1, 1:-1]


def average_pool(x: Any, dy: Any) -> Answer:
    x, dy = cupy.asarray(x), cupy.asarray(dy)
    return answer(cupy.stack(taps(cupy.pad(x, PADDING), dy)).mean(axis=0), spread(x, dy))


def normalise(x: Any, dy: Any, scale: Any, bias: Any) -> List[Any]:
    """Returns batch norm's y, dx, dscale and dbias."""
    axes, count = (0, 2, 3), x.size // x.shape[1]
    inverse_deviation = 1 / cupy.sqrt(x.var(axes, keepdims=True) + 1e-5)
    normal = (x - x.mean(axes, keepdims=True)) * inverse_deviation
    dscale, dbias = (dy * normal).sum(axes, keepdims=True), dy.sum(axes, keepdims=True)
    dx = scale * inverse_deviation * (dy - (dbias + normal * dscale) / count)
    return [normal * scale + bias, dx, dscale, dbias]


def batch_norm(x: Any, dy: Any, scale: Any, bias: Any) -> Answer:
    return answer(*normalise(*(cupy.asarray(array) for array in (x, dy, scale, bias))))


def train_step(x: Any, weights: Any, dy: Any) -> Step:
    x, weights, dy = cupy.pad(cupy.asarray(x), PADDING), cupy.asarray(weights), cupy.asarray(dy)
    rows, columns = x.shape[2] - 2, x.shape[3] - 2

    def step() -> Answer:
        # A convolution as products of matrices, which cuBLAS computes.
        windows = cupy.stack([x[:, :, i : i + rows, j : j + columns] for i in range(3) for j in range(3)], 2)
        convolved = cupy.einsum("ncthw,kct->nkhw", windows, weights.reshape(*weights.shape[:2], 9))
        gradient = normalise(convolved, spread(convolved, dy), 1, 0)[1]
        return answer(cupy.einsum("ncthw,nkhw->kct", windows, gradient))

    return step
