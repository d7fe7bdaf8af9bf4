"""The same 16 trials on one stand-in card and on eight, each warm-up sleeping for a while.

    python -m benchmarks.many_cards [SECONDS]

The time runs from the first engine's launch to the last one's end, the sweep's own work included.
"""

import os
import sys
import tempfile
from pathlib import Path

from tests.standin.rig import install
from tests.support import autotune
from tests.sweep.support import QUICK

TRIALS = 16


def seconds_on(cards, sleep, folder):
    rig, path = install(folder, cards=cards, sleep=sleep), os.environ["PATH"]
    # Named configs, since the search would stop before it needs this many.
    names = range(3, TRIALS + 2)
    (folder / "study.toml").write_text(
        "".join(f"[configs.c{n}]\nVLLM_DECODE_BS_BUCKET_LIMIT = {n}\n" for n in names)
    )
    os.environ.update(rig.env)
    try:
        ran = autotune(
            "sweep", folder / "study.toml", *QUICK, "--study", folder / "study", "--trials", TRIALS, "--json"
        )
    finally:
        os.environ["PATH"] = path
        rig.stop_all()
    starts = rig.starts()
    if [trial["status"] for trial in ran.json["trials"]] != ["ok"] * TRIALS or rig.clashes():
        sys.exit(f"A trial failed, or a card was used twice at once:\n{ran.stderr}")
    return max(start.ended for start in starts) - min(start.started for start in starts)


def main(sleep):
    with tempfile.TemporaryDirectory() as one, tempfile.TemporaryDirectory() as eight:
        alone, together = seconds_on(1, sleep, Path(one)), seconds_on(8, sleep, Path(eight))
    print(f"One card: {alone:.0f} s. Eight: {together:.0f} s, or {together / alone:.0%} (target: 25%)")
    return 0 if together <= alone / 4 else 1


if __name__ == "__main__":
    sys.exit(main(float(sys.argv[1]) if sys.argv[1:] else 15.0))
