"""Runs one task through a framework's adapter, or imports a wheel's modules, and reports facts as JSON lines.

docs/reference/frameworks.md describes an adapter. This file and the built-in adapters must start
on Python 3.6, which old frameworks need.
"""

# knowngood's probe starts this script inside the environment under test. An adapter is a Python
# file that runs a few fixed operations in one framework. A fact is one observation, such as a
# version or a failure. The probe, not this script, checks the numbers.

import ctypes
import gc
import importlib.util
import json
import os
import sys
import time
import traceback
from typing import Any, Callable, Dict, List, NamedTuple, Optional, Tuple

# How often a timed step runs before it is measured, and while it is.
WARM_UPS = 5
SAMPLES = 25


class Description(NamedTuple):
    """What an adapter's describe() says about its framework."""

    version: str
    has_cuda: bool
    # Versions by library (`cudart`, `cudnn`). None in `loaded` means that the framework found no copy.
    built_with: Dict[str, str]
    loaded: Dict[str, Optional[str]]
    # The TensorRT that it was built with, and the one that it loaded.
    tensorrt: Optional[Tuple[str, str]] = None


class Answer(NamedTuple):
    """The outputs of one computation."""

    arrays: List[Any]
    # The model of the GPU that computed them, or None for the CPU.
    gpu: Optional[str]


# A function that repeats a computation each time it is called, and returns only when the device is done.
Step = Callable[[], Answer]


def cudnn_version(number: int) -> str:
    """Decodes the number that cudnnGetVersion returns."""
    # cuDNN 8.9.7 is 8907, but 9.1.0 is 90100.
    scale = 1000 if number < 9000 else 10000
    return f"{number // scale}.{number % scale // 100}.{number % 100}"


def cuda_version(number: int) -> str:
    """Decodes the number that cudaRuntimeGetVersion returns."""
    return f"{number // 1000}.{number % 1000 // 10}"


def cudnn_seen_by(library: str) -> Optional[int]:
    """Calls cudnnGetVersion as the loaded `library` would. Returns None if it has no such function."""
    if sys.platform == "win32":
        # A DLL's handle does not reach the functions of the DLLs that it imports.
        return None
    handle = ctypes.CDLL(library, os.RTLD_NOLOAD)
    if not hasattr(handle, "cudnnGetVersion"):
        return None
    # If LD_PRELOAD holds a cuDNN, the library's calls go to that copy and not to its own.
    preloaded = os.environ.get("LD_PRELOAD") and getattr(ctypes.CDLL(None), "cudnnGetVersion", None)
    return int((preloaded or handle.cudnnGetVersion)())


def library_file(library: str, major: str) -> str:
    """Returns the file name by which a framework asks for a library. `major` is empty if it is unknown."""
    if os.name == "nt":
        return f"{library}64_{major or '*'}.dll"
    return f"lib{library}.so.{major}".rstrip(".")


def is_syntax_error_in(error: SyntaxError, path: str) -> bool:
    return os.path.abspath(error.filename or "") == os.path.abspath(path)


class Task:
    """The task in the JSON file that the probe wrote."""

    def __init__(self, path: str) -> None:
        with open(path, encoding="utf-8") as file:
            self.settings = json.load(file)

    def report(self, fact: str, **fields: object) -> None:
        """Writes a fact at once, because the next call into the framework may end the process."""
        with open(self.settings["facts"], "a", encoding="utf-8") as file:
            file.write(json.dumps(dict(fields, fact=fact)) + "\n")

    def report_exception(self, kind: str, error: Exception) -> None:
        traceback.print_exc()
        errors: List[BaseException] = [error]
        # When PyTorch cannot open a library it tries another, and its exception names only the second.
        if isinstance(error.__context__, OSError):
            errors.append(error.__context__)
        message = "\n".join(f"{type(each).__name__}: {each}" for each in errors)
        self.report("fault", fault={"kind": kind, "message": message})

    def report_harness(self, message: str) -> None:
        """Reports a failure of the adapter itself, which says nothing about the stack."""
        self.report("fault", fault={"kind": "harness", "message": message})

    def note_dll_folder(self, event: str, arguments: Any) -> None:
        """An audit hook that reports each folder which the framework adds to Windows's DLL search."""
        if event == "os.add_dll_directory":
            self.report("dll-folder", path=os.fspath(arguments[0]))

    def import_modules(self) -> None:
        """Imports the modules of one of the project's own wheels."""
        # This script's folder must not hide a module of the wheel.
        here = os.path.dirname(os.path.realpath(__file__))
        sys.path[:] = [entry for entry in sys.path if os.path.realpath(entry) != here]
        sys.argv[1:] = []
        try:
            for name in self.settings["modules"]:
                importlib.import_module(name)
            exec(self.settings["check"] or "", {})
        except Exception as error:
            self.report_exception("import", error)

    def run(self) -> Optional[str]:
        """Runs the task. Returns the reason if it was skipped."""
        if "modules" in self.settings:
            self.import_modules()
            return None

        if hasattr(os, "add_dll_directory"):
            sys.addaudithook(self.note_dll_folder)
        path = self.settings["adapter"]
        adapter = sys.modules.get("adapter") or self.import_adapter(path)
        if adapter is None:
            return None

        cases = self.settings["cases"]
        needed = ["select", *(case["function"] for case in cases)] if cases else ["describe"]
        for name in needed:
            if not hasattr(adapter, name):
                self.report_harness(f"{path} has no {name}(); add it, or set the framework's `operations`")
                return None

        try:
            if not cases:
                self.describe(adapter.describe())
            elif adapter.select(self.settings["gpu"]):
                self.compute(adapter)
            else:
                return "it cannot compute without a GPU"
        except Exception as error:
            self.report_exception("exception", error)
        return None

    def import_adapter(self, path: str) -> Any:
        """Imports the adapter, and with it the framework. If that fails, reports why and returns None."""
        spec = importlib.util.spec_from_file_location("adapter", path)
        if spec is None or spec.loader is None:
            self.report_harness(f"{path} is no Python file")
            return None
        adapter = importlib.util.module_from_spec(spec)
        sys.modules["adapter"] = adapter
        try:
            spec.loader.exec_module(adapter)
        except Exception as error:
            if isinstance(error, SyntaxError) and is_syntax_error_in(error, path):
                self.report_harness(f"line {error.lineno} of {path} is no valid Python: {error.msg}")
            else:
                self.report_exception("import", error)
            return None
        return adapter

    def describe(self, description: Description) -> None:
        """Reports an adapter's description as facts."""
        self.report("framework", version=description.version)
        if not description.has_cuda:
            self.report("fault", fault={"kind": "cpu-only-build"})
        for library, built in description.built_with.items():
            self.report("built-with", library=library, version=built)
        for library, loaded in description.loaded.items():
            if loaded is None:
                major = description.built_with.get(library, "").split(".")[0]
                sought = library_file(library, major)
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
        """Runs each case, and writes the outputs for the probe to check."""
        import numpy

        outputs = {}
        seconds: List[float] = []
        for case in self.settings["cases"]:
            function = getattr(adapter, case["function"])
            timed_shapes = case["timed_shapes"]
            inputs = [
                numpy.array(tensor["values"], "float32").reshape(tensor["shape"]) for tensor in case["inputs"]
            ]
            # The function of a case that can be timed returns a Step.
            answer = function(*inputs)() if timed_shapes else function(*inputs)
            arrays = [numpy.asarray(array).ravel() for array in answer.arrays]
            outputs[case["variant"]] = [[repr(float(value)) for value in array] for array in arrays]
            self.report_device(answer)
            if timed_shapes and self.settings["timed"] and answer.gpu is not None:
                random = numpy.random.RandomState(1)
                inputs = [random.uniform(-1, 1, shape).astype("float32") for shape in timed_shapes]
                seconds = self.time(function(*inputs))

        with open(self.settings["outputs"], "w", encoding="utf-8") as file:
            json.dump({"arrays": outputs, "step_seconds": seconds}, file)

    def time(self, step: Step) -> List[float]:
        """Returns the duration of each measured run of `step`, in seconds."""
        seconds = []
        for _ in range(WARM_UPS + SAMPLES):
            start = time.perf_counter()
            answer = step()
            seconds.append(time.perf_counter() - start)
        self.report_device(answer)
        return seconds[WARM_UPS:]


def fork_for_each(paths: List[str]) -> str:
    """Imports the framework, and then forks a process for one task after another.

    It returns only in those processes, with the path of their task.
    """
    first = Task(paths[0])
    if first.import_adapter(first.settings["adapter"]) is None:
        sys.exit(1)
    if hasattr(gc, "freeze"):
        # Otherwise each process copies all of the framework's objects when it collects garbage.
        gc.freeze()
    for path in paths:
        folder = os.path.dirname(path)
        sys.stdout.flush()
        start = time.perf_counter()
        child = os.fork()
        if child == 0:
            output = os.open(os.path.join(folder, "output"), os.O_WRONLY | os.O_CREAT)
            os.dup2(output, 1)
            os.dup2(output, 2)
            return path
        if os.waitpid(child, 0)[1] == 0:
            with open(os.path.join(folder, "passed"), "w", encoding="utf-8") as file:
                file.write(str(time.perf_counter() - start))
    sys.exit(0)


if __name__ == "__main__":
    task = Task(fork_for_each(sys.argv[1:]) if len(sys.argv) > 2 else sys.argv[1])
    task.report("closed", skipped=task.run())
