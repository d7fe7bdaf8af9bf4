"""Small inputs from the field, each with its command and a check of the right value."""

import json
import shlex

import pytest

from tests.support import SHARED, autotune, needs_shared

FOLDER = SHARED / "cases"
CASES = json.loads((FOLDER / "cases.json").read_text()) if FOLDER.is_dir() else []


@needs_shared
@pytest.mark.parametrize("case", CASES, ids=lambda case: case["file"])
def test_a_case_gives_its_right_value(case):
    args = [FOLDER / case["file"] if word == "{}" else word for word in shlex.split(case["command"])[1:]]
    assert eval(case["check"], {"d": autotune(*args).json}), case["right"]
