#!/usr/bin/env python3
"""Times knowngood and its peers in turns, and prints each ratio beside its target.

It needs Docker and micromamba, and installs the other peers into a folder that it removes.
With --earlier, it also compares with that commit of knowngood. The exit code is 1 if a target is missed.
"""

from __future__ import annotations

import argparse
import json
import os
import re
import resource
import shutil
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Callable

from history_speed import made_up_run

ROOT = Path(__file__).resolve().parent.parent
PEERS = ["nox", "tox", "reframe-hpc", "uv"]
RUN_TRUE = "workloads: [{ name: it, run: ['true'] }]\n"
AXES = "abcd"

NOX_CELLS = """import nox
@nox.session(venv_backend="none")
@nox.parametrize("n", range(200))
def cell(session, n):
    session.run("true", external=True)
"""
NOX_LIST = (
    "import nox\n@nox.session(venv_backend='none')\n"
    + "".join(f"@nox.parametrize('{axis}', range(10))\n" for axis in AXES)
    + "def cell(session, a, b, c, d): pass\n"
)
TOX_CELLS = """[tox]
env_list = a{0,1}-b{0,1,2,3,4,5,6,7,8,9}-c{0,1,2,3,4,5,6,7,8,9}
[testenv]
skip_install = true
allowlist_externals = true
commands = true
"""
REFRAME_CELLS = """import reframe
import reframe.utility.sanity as sanity
@reframe.simple_test
class Cell(reframe.RunOnlyRegressionTest):
    n = parameter(range(200))
    valid_systems = valid_prog_environs = ["*"]
    executable = "true"
    sanity_patterns = sanity.assert_true(True)
"""
# Each peer at its quickest: no pip in tox's environments, and no pauses between ReFrame's polls.
TUNING = {"VIRTUALENV_NO_SEED": "1", "RFM_POLL_RATE_MIN": "1000", "RFM_POLL_RATE_MAX": "1000"}

Work = Callable[[], object]


def run(*argv: str, **env: str) -> str:
    """Runs a command with extra variables and returns its output. A failure ends the benchmark."""
    ran = subprocess.run(argv, env={**os.environ, **TUNING, **env}, capture_output=True, text=True)
    if ran.returncode:
        sys.exit(f"{' '.join(argv)} failed:\n{ran.stdout[-2000:]}{ran.stderr[-2000:]}")
    return ran.stdout + ran.stderr


def checked(pattern: str, count: int, *argv: str) -> Work:
    """Returns work that runs a command, and checks that it printed `pattern` exactly `count` times."""

    def work() -> None:
        if len(re.findall(pattern, run(*argv))) != count:
            sys.exit(f"{argv[0]} did not print `{pattern}` {count} times")

    return work


def medians(rounds: int, *works: Work, before: Work = lambda: None) -> list[float]:
    """Times the works in turns, and returns each one's median in seconds. `before` is not timed."""

    def timed(work: Work) -> float:
        before()
        start = time.perf_counter()
        work()
        return time.perf_counter() - start

    times = [[timed(work) for work in works] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*times)]


def peak_megabytes(*argv: str) -> float:
    """Runs a command, and returns the most memory that it held."""
    child = subprocess.Popen(argv, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"{' '.join(argv)} failed")
    return usage.ru_maxrss * 1024 / 1e6


def meets(what: str, ours: float, peer: str, theirs: float, most: float, unit: str = "s") -> bool:
    """Prints a comparison, and returns whether `ours / theirs` is at most `most`."""
    ratio = ours / theirs
    outcome = "met" if ratio <= most else "MISSED"
    figures = f"{ours:.3f} {unit}; {peer}: {theirs:.3f} {unit}"
    print(f"{what}: {figures}; ratio {ratio:.3f}, at most {most:.3g}: {outcome}", flush=True)
    return ratio <= most


def write_matrix(name: str, sizes: list[int], rest: str = "") -> None:
    """Writes a matrix that has one var of each size."""
    axes = {axis: list(range(size)) for axis, size in zip(AXES, sizes)}
    Path(name).write_text(f"vars: {json.dumps(axes)}\n{rest}")


def clear(*folders: str) -> None:
    for folder in folders:
        shutil.rmtree(folder, ignore_errors=True)


def cells(knowngood: str) -> list[bool]:
    """Runs 200 cells that do nothing, against xargs, nox, tox and ReFrame."""
    write_matrix("matrix.yaml", [200], RUN_TRUE)
    for name, text in {"noxfile.py": NOX_CELLS, "tox.ini": TOX_CELLS, "cells.py": REFRAME_CELLS}.items():
        Path(name).write_text(text)
    Path("numbers").write_text("n\n" * 200)
    # knowngood would hash tox's environments if they lay beside the matrix.
    tox = ("tox", "run-parallel", "--workdir", "../tox", "--parallel", "2", "--parallel-no-spinner")
    run(*tox, "--notest")
    ours, xargs, nox = medians(
        7,
        checked("200 loads", 1, knowngood, "run", "--runtime", "local", "--jobs", "2"),
        checked("true n", 200, "xargs", "-a", "numbers", "-t", "-n", "1", "-P", "2", "true"),
        checked("was successful", 200, "nox"),
        before=lambda: clear("reports"),
    )
    reframe = checked(r"\[ +OK \]", 200, "reframe", "--nocolor", "--checkpath", "cells.py", "--run")
    tox_seconds, reframe_seconds = medians(1, checked(r": OK \(", 200, *tox), reframe)
    what = "200 local cells"
    return [
        meets(what, ours, "xargs", xargs, 1.8),
        meets(what, ours, "nox", nox, 1),
        meets(what, ours, "tox", tox_seconds, 1),
        meets(what, ours, "ReFrame", reframe_seconds, 1),
    ]


def plan(knowngood: str) -> list[bool]:
    """Lists a large matrix, against `nox -l` and against a matrix a tenth of its size."""
    write_matrix("small.yaml", [10, 10, 10, 10], RUN_TRUE)
    write_matrix("large.yaml", [100, 10, 10, 10], RUN_TRUE)
    Path("noxfile.py").write_text(NOX_LIST)
    small, large, nox = medians(
        5,
        checked("10000 cells", 1, knowngood, "plan", "-f", "small.yaml"),
        checked("100000 cells", 1, knowngood, "plan", "-f", "large.yaml"),
        checked(r"\* cell\(", 10_000, "nox", "-l"),
    )
    megabytes = peak_megabytes(knowngood, "plan", "-f", "large.yaml")
    return [
        meets("Plan 10,000 cells", small, "nox -l", nox, 1 / 30),
        meets("Plan 100,000 cells", large, "10,000", small, 12),
        meets("Its memory", megabytes, "the limit", 300, 1, "MB"),
    ]


def container(knowngood: str) -> list[bool]:
    """Runs a cell in Docker, against `docker run` with the same mounts."""
    count = 20
    write_matrix("matrix.yaml", [count], RUN_TRUE)
    shutil.copy(ROOT / "matrix.lock", ".")
    # An open cell keeps its mounts in being, for the peer to use.
    argv = [knowngood, "shell", "a=0", "--runtime", "docker", "--", "sh", "-c", "echo open; cat"]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as shell:
        assert shell.stdout
        shell.stdout.readline()
        newest = run("docker", "ps", "--latest", "--quiet", "--filter", "label=knowngood.cell=a=0")
        (cell,) = json.loads(run("docker", "inspect", newest.strip()))
        flags = ["--rm", "--read-only", "--network=none"]
        for mount in cell["HostConfig"]["Mounts"]:
            flags.append(f"--volume={mount['Source']}:{mount['Target']}:ro")
        flags += [f"--tmpfs={path}" for path in cell["HostConfig"]["Tmpfs"]]
        ours, theirs = medians(
            7,
            checked(f"{count} loads", 1, knowngood, "run", "--runtime", "docker", "--jobs", "1"),
            lambda: [run("docker", "run", *flags, cell["Image"], "true") for _ in range(count)],
            before=lambda: clear("reports"),
        )
    return [meets("A cell in a container", ours / count, "docker run --rm", theirs / count, 0.6)]


def layer(knowngood: str) -> list[bool]:
    """Downloads and unpacks a cuDNN, against uv and micromamba."""

    def fetch(cuda: str, cudnn: str) -> None:
        only = f"cuda={cuda},cudnn={cudnn}"
        run(knowngood, "fetch", "--runtime", "local", "--only", only, KNOWNGOOD_CACHE="cache")

    def against(cuda: str, peer: str, *argv: str) -> bool:
        def without_cudnn() -> None:
            clear("cache", "peer")
            run("cp", "-al", "warm", "cache")
            os.sync()

        clear("cache", "warm")
        fetch(cuda, "none")
        os.rename("cache", "warm")
        ours, theirs = medians(
            9,
            lambda: fetch(cuda, "9.12"),
            lambda: run(peer, *argv, UV_CACHE_DIR="peer/cache", CONDA_PKGS_DIRS="peer/cache"),
            before=without_cudnn,
        )
        return meets(f"A cold cuDNN 9.12 for CUDA {cuda}", ours, peer, theirs, 1)

    Path("matrix.yaml").write_text("axes: { cuda: [12.9, 13.0], cudnn: [none, 9.12] }")
    shutil.copy(ROOT / "matrix.lock", ".")
    wheel = ["pip", "install", "--system-certs", "--no-deps", "--target", "peer/env"]
    conda = ["create", "--yes", "--no-deps", "--root-prefix", "conda", "--prefix", "./peer/env"]
    conda += ["--override-channels", "--channel", "conda-forge", "libcudnn=9.12.0.46=ha4b6413_0"]
    # Like the lock, the list of packages is there beforehand.
    run("micromamba", *conda, "--dry-run")
    return [
        against("12.9", "uv", *wheel, "nvidia-cudnn-cu12==9.12.0.46"),
        against("13.0", "micromamba", *conda),
    ]


def downloads(_: str) -> list[bool]:
    """Compares the published nightly's downloads with those of one environment for each cell."""
    results = json.loads((ROOT / "reports/published/nightly/results.json").read_text())
    used = [{package["sha256"] for package in cell.get("packages", [])} for cell in results["cells"]]
    locked = re.findall(r"sha256: (\w+)\s+size: (\d+)", (ROOT / "matrix.lock").read_text())
    sizes = {key: int(size) / 1e9 for key, size in locked}
    once = sum(sizes.get(package, 0) for package in set().union(*used))
    each = sum(sizes.get(package, 0) for packages in used for package in packages)
    return [meets("The nightly's downloads", once, "an environment a cell", each, 0.2, "GB")]


def rerun(knowngood: str) -> list[bool]:
    """Checks that a second run of the shipped matrix makes no request."""
    argv = (knowngood, "run", "-f", str(ROOT / "matrix.yaml"), "--retries", "0")
    run(*argv)
    with socket.socket() as proxy:
        proxy.bind(("127.0.0.1", 0))
        proxy.listen()
        proxy.setblocking(False)
        url = f"http://127.0.0.1:{proxy.getsockname()[1]}"
        settings = {"http_proxy": url, "https_proxy": url, "no_proxy": ""}
        run(*argv, **settings, **{name.upper(): value for name, value in settings.items()})
        try:
            proxy.accept()
        except BlockingIOError:
            print("A warm rerun: no request reached its proxy: met")
            return [True]
    print("A warm rerun: a request reached its proxy: MISSED")
    return [False]


def history(knowngood: str) -> list[bool]:
    """Merges a night into a site with a very long history, against the size of that site's file."""
    cells, nights = 3600, 900
    Path("site").mkdir()
    Path("tonight.json").write_text(made_up_run(cells, 0, 0))
    # Another process writes it, since a child's peak memory starts at that of its parent.
    write = f"from history_speed import made_up_run; print(made_up_run({cells}, 1, {nights}))"
    with open("site/results.json", "w") as file:
        subprocess.run([sys.executable, "-c", write], cwd=ROOT / "benches", stdout=file, check=True)
    size = Path("site/results.json").stat().st_size / 1e6
    peak = peak_megabytes(knowngood, "merge", "tonight.json", "--baseline", "site", "--out", "site")
    return [meets("The memory of merge --baseline", peak, "its file", size, 3, "MB")]


def framework(knowngood: str, earlier: str) -> list[bool]:
    """Runs a cell of each framework with a warm cache and no GPU, against an earlier build."""
    outcomes = []
    for row in ("framework: torch 2.13", "framework: paddle 2.6.2, cuda: 11.8, cudnn: 8.9.7"):
        works = []
        for name, program in (("ours", knowngood), ("earlier", earlier)):
            Path(f"{name}.yaml").write_text(f"axes: {{ {row} }}")
            argv = (program, "run", "--runtime", "docker", "-f", f"{name}.yaml", "--out", name)
            works.append(checked("1 loads", 1, *argv))
            works[-1]()
        ours, theirs = medians(3, *works)
        outcomes.append(meets(f"A warm cell with {row}", ours, "the earlier build", theirs, 0.5))
    return outcomes


def build(source: Path, target: Path) -> float:
    """Makes a cold release build, and returns its seconds of processor time."""

    def used() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    manifest = ("--locked", "--manifest-path", str(source / "Cargo.toml"))
    run("cargo", "fetch", *manifest)
    before = used()
    run("cargo", "build", "--release", *manifest, CARGO_TARGET_DIR=str(target))
    return used() - before


def against_earlier(knowngood: str, earlier: str, scratch: Path) -> list[bool]:
    """Compares with a program, or with a commit, which is built first and so has its build compared too."""
    if Path(earlier).is_file():
        return framework(knowngood, earlier)
    run("git", "clone", "--quiet", "--no-checkout", str(ROOT), "source")
    run("git", "-C", "source", "checkout", "--quiet", earlier)
    ours, theirs = build(ROOT, scratch / "our-target"), build(Path("source"), scratch / "target")
    built = meets("A cold release build, in processor time", ours, earlier, theirs, 0.7)
    return [built, *framework(knowngood, str(scratch / "target/release/knowngood"))]


def main() -> bool:
    parts = {part.__name__: part for part in (cells, plan, container, history, layer, downloads, rerun)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "knowngood",
        type=lambda path: str(Path(path).resolve()),
        help="a release build, or the program of a wheel",
    )
    parser.add_argument("--only", action="append", choices=parts)
    parser.add_argument("--earlier", metavar="COMMIT", help="or the absolute path of its release build")
    arguments = parser.parse_args()
    outcomes = []
    with tempfile.TemporaryDirectory() as scratch:
        run(sys.executable, "-m", "venv", f"{scratch}/peers")
        os.environ["PATH"] = f"{scratch}/peers/bin{os.pathsep}{os.environ['PATH']}"
        run("pip", "install", "--quiet", *PEERS)
        versions = run("pip", "freeze").split()
        print(*(pin for pin in versions if pin.split("==")[0].lower().replace("_", "-") in PEERS))
        for name in arguments.only or parts:
            with tempfile.TemporaryDirectory(dir=scratch) as folder:
                os.chdir(folder)
                outcomes += parts[name](arguments.knowngood)
                os.chdir(scratch)
        if arguments.earlier:
            outcomes += against_earlier(arguments.knowngood, arguments.earlier, Path(scratch))
    return all(outcomes)


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
