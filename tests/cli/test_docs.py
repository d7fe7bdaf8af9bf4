"""The manual's commands work, and its links lead somewhere."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from autotune.cli.main import COMMANDS
from tests.support import ROOT, autotune

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
TEST_COMMAND = "scripts/test\n"


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


def anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.M)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        assert not anchor or anchor in anchors(linked), anchor


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_that_need_a_card_use_real_flags(page):
    for command, rest in re.findall(r"^\$ autotune (\w+)(.*)", "".join(blocks(page, "console")), re.M):
        assert command in COMMANDS
        known = re.findall(r"--[\w-]+", autotune(command, "--help").stdout)
        assert set(re.findall(r"--[\w-]+", rest.partition(" -- ")[0])) <= set(known)


@pytest.mark.parametrize("command", COMMANDS)
def test_the_reference_names_every_flag(command):
    flags = re.findall(r"^ +(?:-\w+, )?(--[\w-]+)", autotune(command, "--help").stdout, re.M)
    named = re.findall(r"--[\w-]+", (ROOT / "docs/commands.md").read_text(encoding="utf-8"))
    assert flags and set(flags) <= set(named)


def test_ci_runs_the_readmes_test_command():
    assert TEST_COMMAND in blocks(PAGES[0], "sh")
    assert f"\n{TEST_COMMAND}" in (ROOT / ".ci" / "run").read_text()


def run_blocks(page, checkout):
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    script = "".join(block for block in blocks(page, "sh") if block != TEST_COMMAND)
    printed = ""
    for command in (
        ["bash", "-euo", "pipefail", "-c", script],
        ["python", "-c", "".join(blocks(page, "python"))],
    ):
        ran = subprocess.run(command, cwd=checkout, env=env, capture_output=True, text=True)
        assert ran.returncode == 0, ran.stderr
        printed += ran.stdout
    return printed


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    """A copy in which the README has been followed. Its study is the other pages' studies/first."""
    copy = tmp_path_factory.mktemp("docs") / "checkout"
    listed = subprocess.run(["git", "ls-files", "-z"], cwd=ROOT, capture_output=True, text=True, check=True)
    for name in filter(None, listed.stdout.split("\0")):
        (copy / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, copy / name)
    (copy / "printed.txt").write_text(run_blocks(PAGES[0], copy))
    return copy


@pytest.mark.slow
def test_the_readme_leads_from_a_fresh_checkout_to_the_diff_that_it_shows(checkout):
    printed = (checkout / "printed.txt").read_text().splitlines()
    (shown,) = blocks(PAGES[0], "diff")
    without_figures = [line for line in shown.splitlines() if line != "..." and not re.search(r"\d", line)]
    assert without_figures and set(without_figures) <= set(printed)


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", [page for page in PAGES[1:] if blocks(page, "(?:sh|python)")], ids=lambda page: page.name
)
def test_every_command_runs(page, checkout):
    run_blocks(page, checkout)
