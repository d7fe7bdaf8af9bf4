import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from autotune.apply.splice import UnsafeEditError
from autotune.apply.yaml_editor import append, delete, put

WORDS = st.sampled_from(["a", "b", "c d", "- x", "1", "two\nlines\n", "#", "é"])
VALUES = st.recursive(
    WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("klm"), inner),
    max_leaves=8,
)


@settings(max_examples=40)
@given(
    st.dictionaries(st.sampled_from("xyz"), VALUES, min_size=2),
    VALUES,
    st.sampled_from([True, False, None]),
    st.data(),
)
def test_an_edit_changes_the_value_at_its_path_alone(document, value, flow, data):
    text = "# top\n" + yaml.safe_dump(document, default_flow_style=flow, indent=data.draw(st.integers(2, 4)))
    holder, path = document, (0,)
    while True:
        key = data.draw(st.sampled_from(list(holder) if isinstance(holder, dict) else range(len(holder))))
        if not holder[key] or isinstance(holder[key], str) or data.draw(st.booleans()):
            break
        holder, path = holder[key], (*path, key)
    action = data.draw(st.sampled_from(["put", "delete", "add"]))
    if action == "delete":
        edited = delete(text, (*path, key))
        del holder[key]
    elif action == "add" and isinstance(holder, list):
        edited = append(text, path, value)
        holder.append(value)
    else:
        key = "new" if action == "add" else key
        edited = put(text, (*path, key), value)
        holder[key] = value
    assert yaml.safe_load(edited) == document and edited.startswith("# top\n")


@pytest.mark.parametrize("name", "abc")
def test_whoever_shares_an_anchor_keeps_its_values(name):
    text = "a: &base\n  env: &env\n    X: '1'\n    Z: '1'\nb:\n  <<: *base\nc:\n  env: *env\n"
    expected = {key: {"env": {"X": "1", "Z": "1"}} for key in "abc"} | {name: {"env": {"X": "2"}}}
    assert yaml.safe_load(delete(put(text, (0, name, "env", "X"), "2"), (0, name, "env", "Z"))) == expected


@pytest.mark.parametrize(
    "text",
    ["a: &env [x]\nb: *env\n", "b: &env [{name: HF_TOKEN, value: swordfish}]\na: *env\n"],
    ids=["owner", "secret"],
)
def test_a_shared_list_is_not_moved_and_a_secret_not_copied(text):
    with pytest.raises(UnsafeEditError, match="shares it"):
        append(text, (0, "a"), "y")
