"""The adapter for Paddle 1, which with_paddle.py chooses. Each pass is a static graph."""

from typing import Any, Callable, List, Tuple

import paddle
from harness import Answer, Description, Step
from paddle import fluid

# Builds a graph on x, and returns its output and the variables whose gradients are wanted.
Build = Callable[[Any], Tuple[Any, List[Any]]]

place = fluid.CPUPlace()


def describe() -> Description:
    return Description(paddle.__version__, fluid.is_compiled_with_cuda(), {}, {})


def select(gpu: bool) -> bool:
    global place
    place = fluid.CUDAPlace(0) if gpu else fluid.CPUPlace()
    return True


def parameter(name: str, array: Any) -> Any:
    return fluid.ParamAttr(name, initializer=fluid.initializer.NumpyArrayInitializer(array))


def variable(name: str) -> Any:
    return fluid.default_main_program().global_block().var(name)


def backward(build: Build, x: Any, dy: Any, with_output: bool = True) -> Step:
    """Returns a step that answers with the output, if that is wanted, and then each gradient."""
    program, start, scope = fluid.Program(), fluid.Program(), fluid.Scope()
    with fluid.program_guard(program, start):
        source = fluid.data("x", list(x.shape), "float32")
        source.stop_gradient = False
        y, variables = build(source)
        loss = fluid.layers.reduce_sum(y * fluid.data("dy", list(dy.shape), "float32"))
        outputs = ([y] if with_output else []) + fluid.gradients(loss, variables)
    executor = fluid.Executor(place)
    executor.run(start, scope=scope)
    gpu = "GPU 0" if isinstance(place, fluid.CUDAPlace) else None
    return lambda: Answer(executor.run(program, {"x": x, "dy": dy}, outputs, scope=scope), gpu)


def pool(x: Any, kind: str) -> Any:
    return fluid.layers.pool2d(x, 3, kind, pool_stride=2, pool_padding=1, exclusive=False)


def max_pool(x: Any, dy: Any) -> Answer:
    return backward(lambda x: (pool(x, "max"), [x]), x, dy)()


def average_pool(x: Any, dy: Any) -> Answer:
    return backward(lambda x: (pool(x, "avg"), [x]), x, dy)()


def batch_norm(x: Any, dy: Any, scale: Any, bias: Any) -> Answer:
    def build(x: Any) -> Tuple[Any, List[Any]]:
        y = fluid.layers.batch_norm(
            x, param_attr=parameter("scale", scale.ravel()), bias_attr=parameter("bias", bias.ravel())
        )
        return y, [x, variable("scale"), variable("bias")]

    return backward(build, x, dy)()


def train_step(x: Any, weights: Any, dy: Any) -> Step:
    def build(x: Any) -> Tuple[Any, List[Any]]:
        y = fluid.layers.conv2d(
            x, weights.shape[0], 3, padding=1, param_attr=parameter("weights", weights), bias_attr=False
        )
        return pool(fluid.layers.batch_norm(y), "avg"), [variable("weights")]

    return backward(build, x, dy, with_output=False)
