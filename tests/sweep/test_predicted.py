import html
import json
import shutil
from pathlib import Path

import pytest

from autotune import api
from autotune.core.outcome import PICK_NAMES
from tests.support import ROOT, autotune
from tests.sweep.support import MODEL, QUICK, SMALL, TRACE, write_short_trace

FIGURES = (
    *("buckets", "output_tokens_per_second", "warmup_seconds", "startup_seconds", "graph_memory_gib"),
    *("kv_blocks", "padding_share", "unwarmed_shapes"),
)
ONE_OF_EACH_KIND = [f"fork-1.{minor}" for minor in (17, 19, 22)] + [
    f"plugin-0.{minor}" for minor in (10, 13, 17)
]


def swept(*args):
    ran = autotune("sweep", "--json", *args)
    assert ran.code == 0, ran.stderr
    return ran.json


def warmed_by_the_preset(study, pick, output):
    assert autotune("export", study, "--pick", pick, "--format", "env", "--output", output).code == 0
    ran = autotune("buckets", "--env-file", Path(output) / "preset.env", "--json")
    assert ran.code == 0, ran.stderr
    assert [found for found in ran.json["findings"] if found["severity"] == "error"] == []
    assert ran.json["ignored"] == []
    return {phase: ran.json[phase] for phase in ("prompt", "decode")}


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo") / "study"
    return swept(
        *MODEL, "--workload", TRACE, "--max-num-seqs", 32, "--strategies", "lin,file", "--study", folder
    )


def test_the_json_follows_the_contract_and_says_predicted_throughout(demo):
    assert (demo["source"], demo["engine_starts"], demo["trials"]) == ("predicted", 0, [])
    assert set(demo["picks"]) == set(PICK_NAMES)
    for result in (demo["baseline"], *demo["picks"].values()):
        assert (result["source"], result["status"]) == ("predicted", "ok")
        assert all(result[figure] is not None for figure in FIGURES)
    for pick in demo["picks"].values():
        assert pick["gain"]["low"] <= pick["gain"]["value"] <= pick["gain"]["high"]
        assert (pick["unwarmed_shapes"], pick["unsafe"]) == (0, [])
    assert "predicted" in Path(demo["report"]).read_text(encoding="utf-8")


def test_the_picks_keep_their_promises(demo):
    baseline, picks = demo["baseline"], demo["picks"]
    speed = {name: pick["output_tokens_per_second"] for name, pick in picks.items()}
    assert speed["max-throughput"] == max(speed.values())
    assert speed["fastest-start"] >= 0.99 * baseline["output_tokens_per_second"]
    assert picks["fastest-start"]["warmup_seconds"] < baseline["warmup_seconds"] / 3
    assert picks["recommended"]["warmup_seconds"] <= baseline["warmup_seconds"]
    assert picks["recommended"]["gain"]["significant"]
    assert picks["ranges"]["strategy"] == "lin"
    for own, other in zip(picks["recommended"]["loads"][1:], baseline["loads"][1:], strict=True):
        assert own["tpot_ms"]["mean"] <= 1.1 * other["tpot_ms"]["mean"]


@pytest.mark.parametrize("pick", PICK_NAMES)
def test_the_exported_preset_gives_the_buckets_that_were_scored(demo, pick):
    assert warmed_by_the_preset(demo["study"], pick, "preset") == demo["picks"][pick]["bucket_lists"]


def test_a_manifest_takes_the_planned_replicas_and_states_its_length_limit(demo):
    manifest = autotune("export", demo["study"], "--format", "kubernetes", "--replicas", 5).stdout
    assert "replicas: 5" in manifest and "Requests of over 7,168 tokens" in manifest


def test_knobs_say_what_they_shift(demo):
    knobs = {knob.name: knob for knob in api.load_study(demo["study"]).outcome.knobs}
    assert knobs["placed prompt buckets"].throughput > 0.01
    assert knobs["VLLM_PROMPT_BS_BUCKET_MAX"].code == "fixed_by_cover"
    assert "Nothing to tune" in knobs["VLLM_PROMPT_BS_BUCKET_MAX"].summary


def test_a_study_can_be_moved_and_reported_elsewhere(demo):
    shutil.copytree(demo["study"], "moved")
    assert autotune("report", "moved", "--output", "moved.html").code == 0
    assert html.escape(demo["verdict"]) in Path("moved.html").read_text(encoding="utf-8")


@pytest.mark.slow
def test_drift_tells_a_preset_that_fits_from_one_that_does_not(demo):
    autotune("export", demo["study"], "--format", "env", "--output", "preset")
    Path("longer.csv").write_text("prompt_tokens,output_tokens\n" + "5000,20\n" * 60 + "30000,10\n")
    predict = ("predict", "--env-file", "preset/preset.env", "--json", "--workload")
    drift = autotune(*predict, "longer.csv").json["drift"]
    assert not drift["fits"]
    assert "1 of its requests" in drift["problems"][0]
    assert drift["gain"]["significant"]
    assert "drift" not in autotune(*predict, TRACE, "--no-drift").json


@pytest.mark.slow
def test_a_preset_has_not_drifted_from_its_own_traffic(demo):
    autotune("export", demo["study"], "--format", "env", "--output", "preset")
    drift = autotune("predict", "--env-file", "preset/preset.env", "--workload", TRACE, "--json").json[
        "drift"
    ]
    assert drift["fits"]
    assert not drift["gain"]["significant"]


def test_the_api_gives_a_study_as_a_frame_and_as_an_optuna_study(demo):
    study = api.load_study(demo["study"])
    frame, rebuilt = api.trials_frame(study), api.to_optuna(study)
    assert set(frame["source"]) == {"predicted"}
    assert len(rebuilt.trials) == len(frame) > 100
    assert max(trial.values[0] for trial in rebuilt.best_trials) == frame["output_tokens_per_second"].max()
    assert any("VLLM_DECODE_BS_BUCKET_STEP" in trial.params for trial in rebuilt.trials)


@pytest.mark.slow
def test_the_api_predicts_and_sweeps_as_the_commands_do():
    options = {"model": MODEL[1], "input_len": 300, "output_len": 40, "batch_size": 6, "max_num_seqs": 8}
    study = api.sweep(**options, strategies=["file"], study=Path("api"))
    again = swept(*study.command[2:], "--study", "again")
    assert again["picks"]["recommended"]["bucket_lists"] == json.loads(
        study.config("recommended").result.bucket_lists.model_dump_json()
    )
    assert api.predict(**options).output_tokens_per_second == again["baseline"]["output_tokens_per_second"]
    with pytest.raises(api.AutotuneError, match="Did you mean max_num_seqs"):
        api.predict(max_num_seq=8)


def test_people_get_the_defaults_a_table_and_the_next_command():
    ran = autotune("sweep", *QUICK)
    assert "Predicted mode" in ran.stderr
    assert "--max-model-len is 1,024" in ran.stderr
    lines = ran.stdout.splitlines()
    table = lines[next(index for index, line in enumerate(lines) if line.startswith("(predicted)")) :][:5]
    assert [line.split()[0] for line in table[1:]] == ["baseline", *PICK_NAMES[:3]]
    assert max(map(len, table)) <= 80
    command = ran.stdout.splitlines()[-1].split()
    assert command[:3] == ["Preset:", "autotune", "export"]
    assert autotune(*command[2:]).code == 0


def test_budgets_and_bounds_hold_for_every_pick():
    step, low = "VLLM_DECODE_BS_BUCKET_STEP", "VLLM_DECODE_BLOCK_BUCKET_MIN"
    bounds = ("--range", f"{step}=4", "--range", f"{low}=8:16")
    picks = swept(*SMALL, "--strategies", "lin", "--max-buckets", 40, "--max-warmup", "60s", *bounds)["picks"]
    assert len(picks) == 4
    for pick in picks.values():
        assert pick["buckets"] <= 40 and pick["warmup_seconds"] <= 60
        assert pick["env"][step] == "4" and 8 <= int(pick["env"][low]) <= 16


def test_listed_values_are_searched_and_the_first_is_the_baselines():
    result = swept(*QUICK, "--max-num-seqs", "2,8")
    seqs = [each["engine_args"] for each in (result["baseline"], result["picks"]["recommended"])]
    assert [args[args.index("--max-num-seqs") + 1] for args in seqs] == ["2", "8"]


def test_what_is_not_modelled_gets_no_predicted_pick():
    result = swept(*QUICK, "--", "--enable-lora")
    assert result["picks"] == {}
    assert "LoRA" in result["verdict"] and "--mode measure" in result["verdict"]


def test_the_august_2024_configs_are_judged_by_general_rules():
    result = swept(ROOT / "studies" / "august-2024.toml", "--study", "august")
    one, many = result["configs"]["one-prompt-bucket"], result["configs"]["64-prompt-buckets"]
    assert (one["buckets"], many["buckets"]) == (1 + 72, 64 + 72)
    assert "traffic_unwarmed" in [found["code"] for found in one["unsafe"]]
    assert many["remarks"][0].startswith("Its prompt graphs buy no throughput")
    assert all(pick["env"] not in (one["env"], many["env"]) for pick in result["picks"].values())
    knobs = {knob.name: knob.summary for knob in api.load_study("august").outcome.knobs}
    assert "fixes it at 128" in knobs["VLLM_PROMPT_BS_BUCKET_MAX"]
    report = Path(result["report"]).read_text(encoding="utf-8")
    assert "prompt graphs buy no throughput" in report and "never warms 1 of this workload" in report


@pytest.mark.slow
def test_the_same_seed_gives_the_same_picks():
    first, second = (
        swept(*MODEL, "--workload", write_short_trace(), "--max-num-seqs", 8, "--seed", 5, "--study", name)
        for name in "ab"
    )
    assert first["picks"] == second["picks"]


@pytest.mark.slow
@pytest.mark.parametrize("engine", ONE_OF_EACH_KIND)
def test_older_releases_get_a_preset_in_their_own_variables(engine):
    traffic = ("--workload", write_short_trace(), "--max-num-seqs", 8)
    result = swept(*MODEL, *traffic, "--engine", engine, "--study", "study")
    for pick in ("recommended", "ranges"):
        lists = warmed_by_the_preset("study", pick, pick)
        assert sum(map(len, lists.values())) == result["picks"][pick]["buckets"]
