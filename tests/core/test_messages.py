import pickle

from autotune.core.messages.check import Check
from autotune.core.messages.message import STORED, Message
from autotune.core.result import Result

CAVEAT = Message("device", "Gaudi 2 is outside the evidence.", device="gaudi2")
RESULT = Result(source="predicted", caveats=(CAVEAT,))


def test_scripts_get_a_message_as_text():
    assert RESULT.model_dump(mode="json")["caveats"] == ["Gaudi 2 is outside the evidence."]


def test_a_study_and_a_ray_worker_keep_the_code_and_the_fields():
    stored = Result.model_validate(RESULT.model_dump(mode="json", context=STORED))
    for (caveat,) in (stored.caveats, pickle.loads(pickle.dumps(RESULT)).caveats):
        assert (caveat, caveat.code, caveat.fields) == (CAVEAT, "device", {"device": "gaudi2"})


def test_only_a_failed_check_clears_the_released_key():
    statuses = ("passed", "warned", "skipped", "failed")
    dumped = [Check(name="FP8 scales", status=status, detail="").model_dump() for status in statuses]
    assert [check["passed"] for check in dumped] == [True, True, True, False]
    assert dumped[0]["code"] == "fp8_scales"
