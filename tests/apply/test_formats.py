import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from autotune.inputs.files.read import read_servers
from tests.apply.checks import apply_and_check, check_schema, lost_lines, with_picks
from tests.apply.deployments import FORMATS, OWN, SECRET, layouts
from tests.presets.studies import make_study

STUDY = make_study(env=OWN)
_LISTED = STUDY.config("recommended").candidate
_LOWERED = _LISTED.but(
    settings=_LISTED.settings.but(max_num_batched_tokens=1024), bucket_list=_LISTED.bucket_list[1:]
)
STUDY = with_picks(STUDY, lowered=_LOWERED)


def picks_for(form):
    return {"opea": ["ranges"], "env": ["ranges", "recommended"]}.get(
        form, ["ranges", "recommended", "lowered"]
    )


@pytest.mark.parametrize("form", FORMATS)
@settings(max_examples=4, phases=[Phase.generate])
@given(layouts(), st.sampled_from(["\n", "\r\n"]), st.sampled_from(["", "\ufeff"]), st.booleans(), st.data())
def test_any_file_becomes_the_pick_and_keeps_the_rest(
    tmp_path_factory, form, layout, newline, mark, ended, data
):
    name, write, read_as = FORMATS[form]
    path, text = tmp_path_factory.mktemp("file") / name, write(layout)
    old = (mark + (text if ended else text.rstrip("\n")).replace("\n", newline)).encode()
    path.write_bytes(old)
    assert read_servers(path)[0].format == read_as
    first, second = (data.draw(st.sampled_from(picks_for(form))) for _ in range(2))

    edits = apply_and_check(STUDY, first, path)
    new = path.read_bytes()
    assert SECRET not in edits.diff and new.count(SECRET.encode()) == old.count(SECRET.encode())
    if "diff_for_reading" in [note.code for note in edits.notes]:  # its line gains a line end or a comma
        assert form == "kubernetes-json" or (not ended and SECRET in text.splitlines()[-1])
    assert new.startswith(mark.encode()) and new.endswith(b"\n") == ended
    assert new.count(b"\n") == new.count(newline.encode())
    # A line that gains a word, a comma or a merge key changes too.
    for line in lost_lines(old, new):
        assert line.strip(b" \r,[]{}").split(b"]")[0] in new or b"*shared" in line or b"vllm serve" in line

    apply_and_check(STUDY, second, path)
    if "setenv" not in text:
        check_schema(path, read_as)
