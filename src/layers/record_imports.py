"""Notes which file each module under test is imported from. Every Python of a cell loads it at start-up."""

import json
import os
import sys
from importlib.machinery import PathFinder
from typing import Optional, Sequence


def is_inside(path: str, folder: str) -> bool:
    return path.startswith(os.path.join(os.path.realpath(folder), ""))


class Recorder:
    """A finder that finds nothing, and so changes no import."""

    def __init__(self, modules: Sequence[str], file: str, work: str) -> None:
        self.modules, self.file, self.work = modules, file, work

    def find_spec(self, name: str, path: Optional[Sequence[str]] = None, target: object = None) -> None:
        is_watched = name in self.modules
        if path is not None or not (is_watched or any(entry.startswith(self.work) for entry in sys.path)):
            return
        spec = PathFinder.find_spec(name)
        if spec is None or not spec.has_location or spec.origin is None:
            return
        origin = os.path.realpath(spec.origin)
        was_built_here = is_inside(origin, self.work)
        if is_watched or was_built_here:
            hides_installed = not was_built_here and not is_inside(origin, sys.prefix)
            fact = {"fact": "imported", "module": name, "path": origin, "hides_installed": hides_installed}
            with open(self.file, "a", encoding="utf-8") as file:
                file.write(json.dumps(fact) + "\n")


def start(modules: Sequence[str]) -> None:
    file, work = os.environ.get("_KNOWNGOOD_IMPORTS"), os.environ.get("KNOWNGOOD_WORK")
    if file and work and os.access(os.path.dirname(file), os.W_OK):
        sys.meta_path.insert(0, Recorder(modules, file, work))
