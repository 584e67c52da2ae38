"""The adapter for Paddle. Release 2 replaced the interface, so each has a module of its own."""

# harness.py calls describe() for the framework's versions, select() to choose the GPU or the CPU,
# and one function for each test case. The outputs are then compared with a reference.
# docs/reference/frameworks.md specifies each function.

import os
import shutil
import tempfile
from typing import TYPE_CHECKING

# As it is imported, Paddle 1.8 pipes `ldd --version` through awk, which a cell's small image lacks.
if os.name == "posix" and not shutil.which("awk"):
    folder = tempfile.mkdtemp()
    with open(os.path.join(folder, "awk"), "w") as script:
        script.write("#!/bin/sh\nsed -n '/ldd/s/.* //p'\n")
    os.chmod(script.name, 0o755)
    os.environ["PATH"] += os.pathsep + folder

import paddle

if TYPE_CHECKING or not paddle.__version__.startswith("1."):
    from paddle_eager import *  # noqa: F403
else:
    from paddle_fluid import *  # noqa: F403
