import os
import shutil
import subprocess
import sys

import pytest

from tests.support import ROOT

PROGRAM = """
from autotune.core.traffic import Load
from autotune.predict.replay.scheduler import fork, v1
from autotune.predict.replay.run import replay
from tests.replay.cases import LAW, chatty, plan_for
seconds = replay(chatty(5), plan_for(), LAW, Load()).seconds
print(sum(v1.run.stats.cache_hits.values()), len(fork.run.signatures), seconds)
"""


@pytest.mark.slow
def test_the_cache_works_away_from_the_install_and_notices_a_changed_law(tmp_path):
    package = tmp_path / "autotune"
    shutil.copytree(ROOT / "autotune", package, ignore=shutil.ignore_patterns("__pycache__"))
    # As unwritable as a read-only folder, also to root.
    (package / "predict" / "replay" / "scheduler" / "__pycache__").touch()

    def run(cache_home):
        env = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
        env |= {"PYTHONPATH": str(ROOT), "XDG_CACHE_HOME": str(cache_home)}
        command = [sys.executable, "-c", PROGRAM]
        return subprocess.run(command, cwd=tmp_path, env=env, check=True, capture_output=True).stdout.split()

    cold, warm = run(tmp_path / "cache"), run(tmp_path / "cache")
    assert (cold[:2], warm) == ([b"0", b"0"], [b"1", b"0", cold[2]])

    law = package / "predict" / "cost" / "law.py"
    law.write_text(law.read_text().replace("law.forward", "2 * law.forward"))
    changed = run(tmp_path / "cache")
    assert float(changed[2]) > float(cold[2])
    assert run(law / "nowhere") == changed
