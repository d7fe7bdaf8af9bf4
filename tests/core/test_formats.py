import pytest

from autotune.core.errors import InputError
from autotune.core.formats import StoredFormat

THIRD = StoredFormat((lambda old: {"b": old["a"]}, lambda old: {"c": old["b"]}))


@pytest.mark.parametrize(("version", "document"), [(1, {"a": 7}), (2, {"b": 7}), (3, {"c": 7})])
def test_each_older_format_takes_the_steps_after_it(version, document):
    assert THIRD.upgrade(document, version, "file") == {"c": 7}


@pytest.mark.parametrize(
    ("version", "said"),
    [
        (4, "Upgrade autotune"),
        (None, "no format version"),
        (0, "never wrote"),
        (True, "never"),
        (1, "damaged"),
    ],
)
def test_only_a_newer_format_asks_for_an_upgrade(version, said):
    with pytest.raises(InputError, match=said):
        THIRD.upgrade({}, version, "file")
