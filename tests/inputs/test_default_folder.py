from pathlib import Path

import pytest

from autotune.core.spec import Budgets
from autotune.study import store
from autotune.sweep import spec
from tests.sweep.in_process import SMALL, request_for


@pytest.fixture(autouse=True)
def _elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def request(**options):
    return request_for(**SMALL, mode="predict", **options)


def stored(made, folder):
    store.create_study(folder, made.spec, made.workload, (), made.command)
    return folder


def test_a_study_is_found_under_any_digest():
    first = request()
    stem = first.folder.name[:-6]
    stored(request(seed=1), Path("studies", stem + "000000"))
    (stored(first, Path("studies", stem + "000001")) / "study.json").write_text("{")
    named_by_hand = stored(first, Path("studies", stem + "mine"))
    assert request().folder == first.folder != named_by_hand
    older = stored(first, Path("studies", stem + "abcdef"))
    assert request(trials=3).folder == older


def test_a_default_does_not_name_the_folder_and_another_study_is_never_taken(monkeypatch):
    first = request()
    monkeypatch.setattr(spec, "_budgets", lambda _: Budgets(max_buckets=500))
    assert request(env={"HF_TOKEN": "secret"}).folder == first.folder
    stored(first, first.folder)
    assert request().folder != first.folder
