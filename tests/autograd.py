"""Checks the probe's f64 references against JAX on the CPU.

The argument is a file of claims from src/probe/native/reference/tests.rs. Each lists an operation's
outputs, and then the gradient of its first output for each input.
"""

from __future__ import annotations

import json
import sys
from functools import partial
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

Json = dict[str, Any]

EPSILON = float(np.float32(1e-5))
MOMENTUM = 0.1


def tensor(exported: Json) -> Array:
    return jnp.array(exported["values"], dtype=jnp.float64).reshape(exported["shape"])


def pool(kind: str, window: Json, x: Array) -> list[Array]:
    size, stride = (1, 1, *window["size"]), (1, 1, *window["stride"])
    padding = [(each, each) for each in (0, 0, *window["padding"])]
    if kind == "Max":
        return [lax.reduce_window(x, -jnp.inf, lax.max, size, stride, padding)]
    sums, counts = (
        lax.reduce_window(of, 0.0, lax.add, size, stride, padding) for of in (x, jnp.ones_like(x))
    )
    return [sums / (np.prod(size) if kind == "AverageWithPadding" else counts)]


def convolution(window: Json, x: Array, w: Array) -> list[Array]:
    return [lax.conv_general_dilated(x, w, window["stride"], [(each, each) for each in window["padding"]])]


def batch_norm(running: Json, x: Array, scale: Array, bias: Array) -> list[Array]:
    axes = tuple(axis for axis, size in enumerate(scale.shape) if size == 1)
    mean = x.mean(axes, keepdims=True)
    return [
        jax.nn.standardize(x, axes, epsilon=EPSILON) * scale + bias,
        mean,
        lax.rsqrt(x.var(axes, keepdims=True) + EPSILON),
        (1 - MOMENTUM) * tensor(running["mean"]) + MOMENTUM * mean,
        (1 - MOMENTUM) * tensor(running["variance"]) + MOMENTUM * x.var(axes, ddof=1, keepdims=True),
    ]


def softmax(kind: Json, x: Array) -> list[Array]:
    axes = (1,) if kind["per_pixel"] else (1, 2, 3)
    return [jax.nn.log_softmax(x, axes) if kind["logarithmic"] else jax.nn.softmax(x, axes)]


def product(_: Json, a: Array, b: Array) -> list[Array]:
    return [a @ b]


OPERATIONS: Json = {
    **{kind: partial(pool, kind) for kind in ("Max", "AverageWithPadding", "AverageWithoutPadding")},
    "Convolution": convolution,
    "BatchNorm": batch_norm,
    "Softmax": softmax,
    "Product": product,
}


def check(claim: Json) -> None:
    operation = partial(OPERATIONS[claim["operation"]], claim["settings"])
    inputs = [tensor(each) for each in claim["inputs"]]
    _, backward = jax.vjp(lambda *given: operation(*given)[0], *inputs)
    results = [*operation(*inputs), *backward(tensor(claim["dy"]))]
    for at, (ours, theirs) in enumerate(zip(claim["results"], results, strict=True)):
        where = f"result {at} of {claim['operation']}"
        np.testing.assert_allclose(tensor(ours), theirs, rtol=1e-9, atol=1e-11, err_msg=where, strict=True)


def main() -> None:
    claims = json.loads(Path(sys.argv[1]).read_text(encoding="utf-8"))
    with jax.enable_x64(True):
        for claim in claims:
            check(claim)
    print(f"{len(claims)} claims hold")


if __name__ == "__main__":
    main()
