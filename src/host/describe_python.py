"""Prints this Python's paths as JSON, and which of the modules named as arguments are installed."""

import sys

# With -c, the working directory comes first and could pass for an installed package.
sys.path[:] = [folder for folder in sys.path if folder]


def main() -> None:
    import glob
    import importlib.util
    import json
    import os

    def is_installed(name: str) -> bool:
        spec = importlib.util.find_spec(name)
        # A bare folder that an uninstall left behind has no origin.
        return spec is not None and spec.origin is not None

    def is_made_by_uv() -> bool:
        path = os.path.join(sys.prefix, "pyvenv.cfg")
        if not os.path.isfile(path):
            return False
        with open(path, "rb") as settings:
            return any(line.startswith(b"uv =") for line in settings)

    description = {
        "executable": sys.executable,
        "base_executable": getattr(sys, "_base_executable", None),
        "version": ".".join(str(number) for number in sys.version_info[:3]),
        "prefix": sys.prefix,
        "is_made_by_uv": is_made_by_uv(),
        "is_embedded": bool(glob.glob(os.path.join(glob.escape(sys.prefix), "python*._pth"))),
        "search_path": sys.path,
        "modules": [name for name in sys.argv[1:] if is_installed(name)],
    }
    print(json.dumps(description))


main()
