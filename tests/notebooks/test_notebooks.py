"""The notebooks, run in a copy of the folders that they need."""

import ast
import json
import re
import shutil

import pytest

from tests.support import ROOT

NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))


def code_cells(notebook):
    return [cell for cell in notebook["cells"] if cell["cell_type"] == "code"]


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_is_stored_without_outputs_and_uses_only_the_public_api(path):
    cells = code_cells(json.loads(path.read_text()))
    assert not [cell for cell in cells if cell["outputs"] or cell["execution_count"]]
    nodes = [node for cell in cells for node in ast.walk(ast.parse("".join(cell["source"])))]
    imports = {ast.unparse(node) for node in nodes if isinstance(node, ast.Import | ast.ImportFrom)}
    assert {line for line in imports if "autotune" in line} == {"from autotune import api"}


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Executes a notebook, and gives what it printed and showed. It may leave no file beside itself."""
    nbclient, nbformat = pytest.importorskip("nbclient"), pytest.importorskip("nbformat")
    copy = tmp_path / "checkout"
    shutil.copytree(ROOT / "notebooks", copy / "notebooks")
    (copy / "studies").mkdir()
    for path in filter(lambda path: path.is_file(), (ROOT / "studies").iterdir()):
        shutil.copy(path, copy / "studies")
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    monkeypatch.delenv("MPLBACKEND", raising=False)

    def execute(name):
        before = set(copy.rglob("*"))
        notebook = nbformat.read(copy / "notebooks" / name, as_version=4)
        nbclient.execute(notebook, cwd=copy / "notebooks", timeout=900)
        assert set(copy.rglob("*")) == before
        outputs = [output for cell in code_cells(notebook) for output in cell["outputs"]]
        assert any("image/png" in output.get("data", ()) for output in outputs)
        return "\n".join(output.get("text") or output["data"]["text/plain"] for output in outputs)

    return execute


@pytest.mark.slow
def test_the_august_notebook_shows_what_its_text_claims(run):
    shown = run("august-2024.ipynb")
    assert "0.24% more throughput, for 101 s more warm-up and 19.6 GiB more memory" in shown
    assert "one-prompt-bucket warms 1 prompt and 72 decode" in shown
    assert "64-prompt-buckets warms 64 prompt and 72 decode" in shown
    assert re.findall(r"\[128, 1024\] +\[128, 1024\] +(\w+)", shown) == ["False", "True"]
    one, many = map(int, re.search(r"compile under traffic +(\d+) +(\d+)", shown).groups())
    assert one > 20 * many
    assert "one-prompt-bucket\n  Unsafe:" in shown and "prompt graphs buy no throughput" in shown


@pytest.mark.slow
def test_the_capacity_notebook_ends_in_the_smallest_fleet_that_meets_its_targets(run):
    shown = run("capacity-plan.ipynb")
    assert re.search(r"Predicted: 100 requests/s need \d+ cards \(\d+ to \d+\)", shown)
    assert re.findall(r"The targets are (\w+)", shown) == ["met", "missed"]
    assert "# autotune preset v1: recommended" in shown
