"""Stored studies refer to candidates by id."""

from autotune.core.candidate import OMITTED_FROM_ID, Candidate, EngineSettings

PLAIN = EngineSettings(engine="plugin-0.26", max_model_len=4096, max_num_seqs=64, max_num_batched_tokens=2048)


def test_ids_are_those_of_format_1():
    changed = PLAIN.but(device="gaudi2", extra_args=("--x",), block_size=256)
    assert Candidate(settings=PLAIN).id == "222784d0ce"
    assert Candidate(settings=changed, env={"A": "1"}, bucket_list=((1, 128, 0),)).id == "18f69ae3ce"


def test_every_optional_field_says_which_value_an_id_omits():
    fields = EngineSettings.model_fields | Candidate.model_fields
    assert {name for name, field in fields.items() if not field.is_required()} == {
        *OMITTED_FROM_ID,
        "model_shape",
    }
