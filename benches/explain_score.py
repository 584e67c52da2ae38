"""Scores `knowngood explain` on labelled logs.

    python3 benches/explain_score.py KNOWNGOOD FOLDER

FOLDER/cases.jsonl has a row for each log, with `file`, `cause` and `facts`. `also` lists other causes that
are right. With `log_shows_cause: false`, `undetermined` with candidates is right, and certainty is wrong.
Otherwise `undetermined` is a miss.

To count install commands, each version fault with a `package` is explained again, with its `gpu` and `driver`
as flags. A row with no `gpu` is given an RTX 3060 on driver 550.

The exit code is 1 unless 95% of the causes and of the facts are right and none is wrong.
"""

import json
import subprocess
import sys
from collections import Counter
from pathlib import Path
from typing import Any

GOAL = 0.95
USUAL_MACHINE = {"gpu": "RTX 3060", "driver": "550"}
VERSION_FAULTS = {
    "arch-unsupported",
    "cpu-only-build",
    "cuda-version-mismatch",
    "cudnn-sublibrary-mismatch",
    "cudnn-version-mismatch",
    "driver-too-old",
    "extension-mismatch",
    "ptx-unsupported",
}


def meets_goal(tally: "Counter[str]") -> bool:
    return tally["right"] >= GOAL * tally.total() and not tally["wrong"]


def explain(program: str, log: Path, *flags: str) -> Any:
    command = [program, "explain", "--format", "json", str(log), *flags]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def outcome_of(row: Any, answer: Any) -> str:
    can_tell = row.get("log_shows_cause", True)
    if answer["cause"] == "undetermined" and row["cause"] != "undetermined":
        return "right" if not can_tell and answer.get("candidates") else "undetermined"
    is_named = answer["cause"] in [row["cause"], *row.get("also", [])]
    return "right" if is_named and (can_tell or not answer["certain"]) else "wrong"


def gets_install(program: str, folder: Path, row: Any) -> bool:
    machine = {"gpu": row["gpu"], "driver": row.get("driver")} if row.get("gpu") else USUAL_MACHINE
    flags = [f"--{name}={value}" for name, value in {**machine, "framework": row["package"]}.items() if value]
    return " install " in explain(program, folder / row["file"], *flags).get("command", "")


def main(program: str, folder: Path) -> bool:
    rows = [json.loads(line) for line in (folder / "cases.jsonl").read_text("utf-8").splitlines() if line]
    causes: Counter[str] = Counter()
    facts: Counter[str] = Counter()
    for row in rows:
        answer = explain(program, folder / row["file"])
        outcome = outcome_of(row, answer)
        causes[outcome] += 1
        if outcome != "right":
            doubt = " (certain)" if answer["certain"] else ""
            print(f"{row['file']}: {answer['cause']}{doubt}, labelled {row['cause']}")
        for name, labelled in row["facts"].items():
            value = answer["facts"].get(name)
            facts["right" if value == labelled else "missing" if value is None else "wrong"] += 1
            if value != labelled:
                print(f"{row['file']}: {name} is {value}, labelled {labelled}")
    for name, tally, miss in ("logs", causes, "undetermined"), ("facts", facts, "missing"):
        print(f"{tally.total()} {name}: {tally['right']} right, {tally[miss]} {miss}, {tally['wrong']} wrong")

    faults = [row for row in rows if row["cause"] in VERSION_FAULTS and row.get("package")]
    uncured = [row["file"] for row in faults if not gets_install(program, folder, row)]
    if faults:
        print(f"{len(faults)} version faults with a package; no install command for {uncured}")
    return bool(rows) and all(meets_goal(tally) for tally in (causes, facts))


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    sys.exit(0 if main(sys.argv[1], Path(sys.argv[2])) else 1)
