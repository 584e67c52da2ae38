"""Runs one task through a framework's adapter, or imports a wheel's modules, and reports facts as JSON lines.

docs/frameworks.md describes an adapter. All of this must start on Python 3.6, which old frameworks need.
"""

import ctypes
import importlib.util
import json
import os
import sys
import time
import traceback
from typing import Any, Callable, Dict, List, NamedTuple, Optional, Tuple

WARM_UPS, SAMPLES = 5, 25


class Description(NamedTuple):
    version: str
    has_cuda: bool
    # Versions by library (`cudart`, `cudnn`). None under `loaded` means that it was sought in vain.
    built_with: Dict[str, str]
    loaded: Dict[str, Optional[str]]
    # Built with, and loaded.
    tensorrt: Optional[Tuple[str, str]] = None


class Answer(NamedTuple):
    arrays: List[Any]
    # The model of the GPU that computed them, or None for the CPU.
    gpu: Optional[str]


# Computes once more each time that it is called, and returns only when the device is done.
Step = Callable[[], Answer]


def cudnn_version(number: int) -> str:
    scale = 1000 if number < 9000 else 10000
    return f"{number // scale}.{number % scale // 100}.{number % 100}"


def cuda_version(number: int) -> str:
    return f"{number // 1000}.{number % 1000 // 10}"


def cudnn_seen_by(library: str) -> Optional[int]:
    """What cudnnGetVersion returns to a loaded library; None if that has no such function."""
    if sys.platform == "win32":
        # A DLL does not answer for those that it imports.
        return None
    own = ctypes.CDLL(library, os.RTLD_NOLOAD)
    if not hasattr(own, "cudnnGetVersion"):
        return None
    # The loader binds it to a preloaded copy before the library's own.
    preloaded = os.environ.get("LD_PRELOAD") and getattr(ctypes.CDLL(None), "cudnnGetVersion", None)
    return int((preloaded or own.cudnnGetVersion)())


class Task:
    def __init__(self, path: str) -> None:
        with open(path, encoding="utf-8") as file:
            self.settings = json.load(file)

    def report(self, fact: str, **fields: object) -> None:
        with open(self.settings["facts"], "a", encoding="utf-8") as file:
            file.write(json.dumps(dict(fields, fact=fact)) + "\n")

    def report_exception(self, kind: str, error: Exception) -> None:
        traceback.print_exc()
        # PyTorch answers a library that it cannot open by looking for another, and raises about that one.
        chain = [error] + ([error.__context__] if isinstance(error.__context__, OSError) else [])
        message = "\n".join(f"{type(one).__name__}: {one}" for one in chain)
        self.report("fault", fault={"kind": kind, "message": message})

    def report_harness(self, message: str) -> None:
        self.report("fault", fault={"kind": "harness", "message": message})

    def note_dll_folder(self, event: str, arguments: Any) -> None:
        if event == "os.add_dll_directory":
            self.report("dll-folder", path=os.fspath(arguments[0]))

    def import_modules(self) -> None:
        # This script's folder must not hide a module of the wheel.
        here = os.path.dirname(os.path.realpath(__file__))
        sys.path[:] = [entry for entry in sys.path if os.path.realpath(entry) != here]
        sys.argv[1:] = []
        try:
            for name in self.settings["modules"]:
                importlib.import_module(name)
        except Exception as error:
            self.report_exception("import", error)

    def run(self) -> Optional[str]:
        """Returns the reason if the task was skipped."""
        if "modules" in self.settings:
            self.import_modules()
            return None
        if hasattr(os, "add_dll_directory"):
            sys.addaudithook(self.note_dll_folder)
        path, cases = self.settings["adapter"], self.settings["cases"]
        spec = importlib.util.spec_from_file_location("adapter", path)
        if spec is None or spec.loader is None:
            self.report_harness(f"{path} is no Python file")
            return None
        adapter = sys.modules["adapter"] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(adapter)
        except Exception as error:
            if isinstance(error, SyntaxError) and os.path.abspath(error.filename or "") == os.path.abspath(
                path
            ):
                self.report_harness(f"line {error.lineno} of {path} is no valid Python: {error.msg}")
            else:
                self.report_exception("import", error)
            return None
        needed = ["select"] + [case["function"] for case in cases] if cases else ["describe"]
        lacking = [name for name in needed if not hasattr(adapter, name)]
        try:
            if lacking:
                self.report_harness(
                    f"{path} has no {lacking[0]}(); add it, or set the framework's `operations`"
                )
            elif not cases:
                self.describe(adapter.describe())
            elif adapter.select(self.settings["gpu"]):
                self.compute(adapter)
            else:
                return "it cannot compute without a GPU"
        except Exception as error:
            self.report_exception("exception", error)
        return None

    def describe(self, description: Description) -> None:
        self.report("framework", version=description.version)
        if not description.has_cuda:
            self.report("fault", fault={"kind": "cpu-only-build"})
        for library, built in description.built_with.items():
            self.report("built-with", library=library, version=built)
        for library, loaded in description.loaded.items():
            if loaded is None:
                major = description.built_with.get(library, "").split(".")[0]
                sought = f"lib{library}.so.{major}".rstrip(".")
                sought = f"{library}64_{major or '*'}.dll" if os.name == "nt" else sought
                message = f"the framework looked for {sought} and found none"
                self.report("fault", fault={"kind": "load", "name": sought, "message": message})
            else:
                self.report("version", library=library, version=loaded)
        if description.tensorrt:
            self.report("tensorrt", built=description.tensorrt[0], loaded=description.tensorrt[1])

    def report_device(self, answer: Answer) -> None:
        if answer.gpu is None:
            self.report("ran-on-cpu")
        else:
            self.report("ran-on-gpu", name=answer.gpu)

    def compute(self, adapter: Any) -> None:
        import numpy

        outputs = {}
        seconds: List[float] = []
        for case in self.settings["cases"]:
            function, timed_shapes = getattr(adapter, case["function"]), case["timed_shapes"]
            inputs = [numpy.array(one["values"], "float32").reshape(one["shape"]) for one in case["inputs"]]
            answer = function(*inputs)() if timed_shapes else function(*inputs)
            arrays = [numpy.asarray(array).ravel() for array in answer.arrays]
            outputs[case["variant"]] = [[repr(float(value)) for value in array] for array in arrays]
            self.report_device(answer)
            if timed_shapes and self.settings["timed"] and answer.gpu is not None:
                random = numpy.random.RandomState(1)
                seconds = self.time(
                    function(*[random.uniform(-1, 1, shape).astype("float32") for shape in timed_shapes])
                )
        with open(self.settings["outputs"], "w", encoding="utf-8") as file:
            json.dump({"arrays": outputs, "step_seconds": seconds}, file)

    def time(self, step: Step) -> List[float]:
        seconds = []
        for _ in range(WARM_UPS + SAMPLES):
            start = time.perf_counter()
            answer = step()
            seconds.append(time.perf_counter() - start)
        self.report_device(answer)
        return seconds[WARM_UPS:]


if __name__ == "__main__":
    task = Task(sys.argv[1])
    task.report("closed", skipped=task.run())
