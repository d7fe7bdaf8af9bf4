import pytest

from autotune.core.errors import InputError
from autotune.core.units import format_gib, format_seconds, parse_gib, parse_seconds


@pytest.mark.parametrize(
    ("text", "seconds"), [("90", 90), ("50ms", 0.05), (" 5M ", 300), ("1h30m", 5400), ("2 min 44 s", 164)]
)
def test_durations_read_as_people_write_them(text, seconds):
    assert parse_seconds(text, "--x") == pytest.approx(seconds)


@pytest.mark.parametrize(("text", "gib"), [("4GiB", 4), ("512MiB", 0.5), ("2", 2), ("1 GB", 1e9 / 2**30)])
def test_sizes_read_as_people_write_them(text, gib):
    assert parse_gib(text, "--x") == pytest.approx(gib)


@pytest.mark.parametrize("parse", [parse_seconds, parse_gib])
@pytest.mark.parametrize("text", ["", "-5", "soon", "5 parsecs", "1,5", "nan"])
def test_anything_else_names_the_flag(parse, text):
    with pytest.raises(InputError, match="--budget"):
        parse(text, "--budget")


def test_figures_are_rounded_into_the_next_unit_and_unknown_is_never_zero():
    shown = [format_seconds(each) for each in (9.96, 119.6, 3599.7, None)]
    assert shown == ["10 s", "2 min 00 s", "1 h 00 min", "unknown"]
    assert [format_gib(each) for each in (0.05, 3.239, None)] == ["51 MiB", "3.24 GiB", "unknown"]
