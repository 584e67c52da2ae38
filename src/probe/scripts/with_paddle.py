"""The adapter for Paddle. Release 2 replaced the interface, so each has a module of its own."""

# harness.py calls describe() for the framework's versions, select() to choose the GPU or the CPU,
# and one function for each test case. The outputs are then compared with a reference.
# docs/reference/frameworks.md specifies each function.

from typing import TYPE_CHECKING

import paddle

if TYPE_CHECKING or not paddle.__version__.startswith("1."):
    from paddle_eager import *  # noqa: F403
else:
    from paddle_fluid import *  # noqa: F403
