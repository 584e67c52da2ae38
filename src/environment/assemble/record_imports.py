"""Notes which file each module under test is imported from. Every Python of a cell loads it at start-up."""

import atexit
import json
import os
import sys
from contextlib import suppress
from importlib.machinery import ModuleSpec, PathFinder
from typing import Optional, Sequence


def is_inside(path: str, folder: str) -> bool:
    return path.startswith(os.path.join(os.path.realpath(folder), ""))


class Recorder:
    """A finder that finds nothing and raises nothing, and so changes no import."""

    def __init__(self, modules: Sequence[str], file: str, work: str) -> None:
        self.modules, self.file, self.work = modules, file, work

    def find_spec(self, name: str, path: Optional[Sequence[str]] = None, target: object = None) -> None:
        with suppress(Exception):
            may_be_built_here = path is None and any(str(entry).startswith(self.work) for entry in sys.path)
            spec = PathFinder.find_spec(name, path) if name in self.modules or may_be_built_here else None
            if spec is not None and spec.has_location and spec.origin is not None:
                self.record(name, spec.origin)

    def record_loaded(self) -> None:
        """Some are loaded past every finder, as pytest loads the package that holds a test."""
        for name in self.modules:
            with suppress(Exception):
                self.record(name, vars(sys.modules[name])["__file__"])

    def record(self, name: str, file: str) -> None:
        origin = os.path.realpath(file)
        was_built_here = is_inside(origin, self.work)
        if name in self.modules or was_built_here:
            hides_installed = not was_built_here and not is_inside(origin, sys.base_prefix)
            fact = {"fact": "imported", "module": name, "path": origin, "hides_installed": hides_installed}
            with open(self.file, "a", encoding="utf-8") as facts:
                facts.write(json.dumps(fact) + "\n")


class Installed:
    """A finder that takes a project from site-packages, although its tests run beside its sources."""

    def __init__(self, modules: Sequence[str]) -> None:
        self.modules = modules

    def find_spec(
        self, name: str, path: Optional[Sequence[str]] = None, target: object = None
    ) -> Optional[ModuleSpec]:
        if name not in self.modules:
            return None
        folders = [
            folder for folder in path or sys.path if is_inside(os.path.realpath(folder), sys.base_prefix)
        ]
        return PathFinder.find_spec(name, folders)


def start(modules: Sequence[str], preferred: Sequence[str]) -> None:
    file, work = os.environ.get("_KNOWNGOOD_IMPORTS"), os.environ.get("KNOWNGOOD_WORK")
    if file and work:
        recorder = Recorder(modules, file, work)
        sys.meta_path.insert(0, recorder)
        atexit.register(recorder.record_loaded)
    if preferred:
        sys.meta_path.insert(0, Installed(preferred))
