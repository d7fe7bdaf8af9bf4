import sys

import pytest

from autotune.measure.host.cards import detect_device, list_cards, parse_cards
from autotune.measure.host.versions import engine_versions
from tests.measure.support import program

FIELDS = ["index", "module_id", "name", "memory.used"]


def test_cards_are_read_with_units_gaps_and_in_any_order():
    text = "index, module_id, name, memory.used [MiB]\r\n5, 7, HL-225, 98304 MiB\r\n\n2, 0, HL-325L, 672"
    cards = parse_cards(text, ["unused"])
    assert [(card.id, card.device, card.free) for card in cards] == [
        (0, "gaudi3", True),
        (7, "gaudi2", False),
    ]


def test_fields_that_are_missing_are_not_fatal():
    (card,) = parse_cards("a warning from the driver\n3, N/A, N/A, N/A\n", FIELDS)
    assert (card.id, card.module_id, card.device, card.free) == (3, None, None, True)


def test_an_hl_smi_that_knows_few_fields_is_asked_for_fewer(tmp_path, monkeypatch):
    source = (
        "import sys\nsys.exit(1) if sys.argv[2] != 'index,module_id' else print('index, module_id\\n0, 4')"
    )
    program(tmp_path, "hl-smi", source)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert [card.id for card in list_cards()] == [4]


@pytest.mark.parametrize(
    ("inherited", "stated", "modules"),
    [("1, 3", "all", [1, 3]), ("1,3", "0,1", [1]), ("all", "2", [2]), ("", "all", []), ("-1", "all", [])],
)
def test_a_job_stays_inside_the_modules_it_was_given(host, monkeypatch, inherited, stated, modules):
    host(cards=4)
    monkeypatch.setenv("HABANA_VISIBLE_MODULES", inherited)
    assert [card.id for card in list_cards({"HABANA_VISIBLE_MODULES": stated})] == modules


def test_a_host_without_hl_smi_or_vllm_has_nothing(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert (list_cards(), detect_device(), engine_versions(None)) == ([], None, {})
    assert engine_versions(str(tmp_path / "missing")) == engine_versions(sys.executable) == {}


def test_versions_come_from_the_python_that_runs_vllm(host):
    host(engine="plugin-0.21", device="gaudi2")
    assert (engine_versions(None)["vllm_gaudi"], detect_device()) == ("0.21.0", "gaudi2")
