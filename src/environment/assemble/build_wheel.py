"""Builds a wheel from a copy of the cell's sources, through the hooks of PEP 517.

Its argument is JSON. It leaves either the wheel or, in `requires.json`, what else the backend requires.
"""

# ruff: noqa: E402

import sys

# With -m, the matrix's folder comes first, and its modules could hide those of the backend.
del sys.path[0]

import functools
import importlib
import json
import os
import shutil
import stat
import subprocess
from typing import Any, Dict, List

WORK = os.environ["KNOWNGOOD_WORK"]
SOURCES = os.path.join(WORK, "sources")
OUTPUT = os.path.join(WORK, "dist")


def copy_writable(source: str, target: str) -> None:
    """The cell's files are read-only and dated 1970, which a wheel cannot store."""
    shutil.copyfile(source, target)
    os.chmod(target, os.stat(source).st_mode | stat.S_IWUSR)


def copy_sources() -> None:
    source = os.path.join(os.environ["KNOWNGOOD_CELL"], "sources")
    shutil.copytree(source, SOURCES, symlinks=True, copy_function=copy_writable)
    for folder, _, _ in os.walk(SOURCES):
        os.chmod(folder, 0o755)


def call_hook(task: Dict[str, Any], hook: str) -> None:
    sys.path[:0] = [os.path.abspath(folder) for folder in task["backend_path"]]
    module, _, attributes = task["backend"].partition(":")
    backend: Any = functools.reduce(
        getattr, filter(None, attributes.split(".")), importlib.import_module(module)
    )
    if hook == "build":
        backend.build_wheel(OUTPUT)
        return
    requirements: List[str] = getattr(backend, "get_requires_for_build_wheel", list)()
    if not set(requirements) <= set(task["provided"]):
        with open(os.path.join(OUTPUT, "requires.json"), "w", encoding="utf-8") as file:
            json.dump(requirements, file)


def main() -> None:
    task = json.loads(sys.argv[1])
    if sys.argv[2:]:
        call_hook(task, sys.argv[2])
        return
    copy_sources()
    os.mkdir(OUTPUT)
    # Backends expect a new process for each hook.
    for hook in "requires", "build":
        command = [sys.executable, "-m", "knowngood_build", sys.argv[1], hook]
        code = subprocess.call(command, cwd=os.path.join(SOURCES, task["subfolder"]))
        if code or os.listdir(OUTPUT):
            sys.exit(code)
    sys.exit("error: the project's backend made no wheel")


main()
