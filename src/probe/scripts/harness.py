"""Runs one task through a framework's adapter, and reports facts as JSON lines.

An adapter is a module with:

    describe() -> Description
    select(gpu) -> bool                     makes the device current; False if it cannot work without a GPU
    max_pool(x, dy) -> Answer               y and dx; 3x3 window, padding 1, stride 2
    average_pool(x, dy) -> Answer           the same, with the padding counted
    batch_norm(x, dy, scale, bias) -> Answer    y, dx, dscale and dbias in training; epsilon 1e-5

It must start on Python 3.6, which old frameworks need.
"""

import importlib
import json
import sys
import traceback
from typing import Any, Dict, List, NamedTuple, Optional


class Description(NamedTuple):
    version: str
    has_cuda: bool
    # Versions by library (`cudart`, `cudnn`). None under `loaded` means that it was sought in vain.
    built_with: Dict[str, str]
    loaded: Dict[str, Optional[str]]


class Answer(NamedTuple):
    arrays: List[Any]
    # The model of the GPU that holds the gradients, or None for the CPU.
    gpu: Optional[str]


def cudnn_version(number: int) -> str:
    scale = 1000 if number < 9000 else 10000
    return f"{number // scale}.{number % scale // 100}.{number % 100}"


def cuda_version(number: int) -> str:
    return f"{number // 1000}.{number % 1000 // 10}"


class Task:
    def __init__(self, path: str) -> None:
        with open(path, encoding="utf-8") as file:
            self.settings = json.load(file)

    def report(self, fact: str, **fields: object) -> None:
        with open(self.settings["facts"], "a", encoding="utf-8") as file:
            file.write(json.dumps(dict(fields, fact=fact)) + "\n")

    def report_exception(self, kind: str, error: Exception) -> None:
        traceback.print_exc()
        self.report("fault", fault={"kind": kind, "message": f"{type(error).__name__}: {error}"})

    def run(self) -> Optional[str]:
        """Returns the reason if the task was skipped."""
        try:
            adapter = importlib.import_module("adapter")
        except Exception as error:
            self.report_exception("import", error)
            return None
        try:
            if not self.settings["cases"]:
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
                message = "the framework looked for it and found none"
                self.report("fault", fault={"kind": "load", "name": f"lib{library}.so", "message": message})
            else:
                self.report("version", library=library, version=loaded)

    def compute(self, adapter: Any) -> None:
        import numpy

        outputs = {}
        for case in self.settings["cases"]:
            inputs = [numpy.array(one["values"], "float32").reshape(one["shape"]) for one in case["inputs"]]
            answer = getattr(adapter, case["function"])(*inputs)
            arrays = [numpy.asarray(array).ravel() for array in answer.arrays]
            outputs[case["variant"]] = [[repr(float(value)) for value in array] for array in arrays]
            if answer.gpu is None:
                self.report("ran-on-cpu")
            else:
                self.report("ran-on-gpu", name=answer.gpu)
        with open(self.settings["outputs"], "w", encoding="utf-8") as file:
            json.dump(outputs, file)


if __name__ == "__main__":
    task = Task(sys.argv[1])
    task.report("closed", skipped=task.run())
