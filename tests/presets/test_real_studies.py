"""Presets of studies that a sweep really made, through the commands alone."""

import pytest

from autotune.presets.render import FORMATS
from autotune.study.store import load_study, load_study_workload
from autotune.sweep.request import search_predictor
from tests.presets.test_containers import tool
from tests.presets.test_shell import start_by
from tests.report.swept import EXAMPLE, TRACE, swept_once
from tests.standin.rig import install
from tests.support import LLAMA_8B, autotune

pytestmark = pytest.mark.slow
TRAFFIC = ("--workload", TRACE)
FIGURES = ("env", "engine_args", "buckets", "output_tokens_per_second", "warmup_seconds", "kv_blocks")
FORK = ("--engine", "fork-1.21", "--device", "gaudi2", "-tp", 2, "--env", "PT_HPU_LAZY_MODE=1")
SWEEPS = {
    "example": (EXAMPLE,),  # plugin-0.26; the report's tests read the same study
    "fork-1.21": ("--model", LLAMA_8B, *FORK, "--max-num-seqs", 64, *TRAFFIC),
}


@pytest.fixture(scope="module", params=SWEEPS)
def study(request, tmp_path_factory):
    return load_study(swept_once(tmp_path_factory, request.param, *SWEEPS[request.param])[0])


def scored_traffic(study, folder):
    """A sweep extends a short trace, and `predict` replays a file as it is."""
    requests = search_predictor(study.spec, load_study_workload(study.path), None).workload
    rows = (
        f"{prompt},{output}\n"
        for prompt, output in zip(requests.prompt_tokens, requests.output_tokens, strict=True)
    )
    (trace := folder / "scored.csv").write_text("prompt_tokens,output_tokens\n" + "".join(rows))
    return "--workload", trace


def exported(study, pick, form, folder):
    ran = autotune("export", study.path, "--pick", pick, "--format", form, "--output", folder, "--json")
    assert ran.code == 0, ran.stderr
    return ran.json["files"][0]


@pytest.mark.parametrize("pick", ["recommended", "ranges"])
@pytest.mark.parametrize("form", [form for form in FORMATS if form != "buckets"])
def test_a_preset_alone_gives_the_figures_that_the_sweep_scored(study, pick, form, tmp_path):
    preset = exported(study, pick, form, tmp_path)
    ran = autotune("predict", "--env-file", preset, *scored_traffic(study, tmp_path), "--no-drift", "--json")
    assert ran.code == 0, ran.stderr
    scored = study.config(pick).result.model_dump(mode="json")
    assert {name: ran.json[name] for name in FIGURES} == {name: scored[name] for name in FIGURES}


def test_the_manifests_pass_their_schemas(study, tmp_path):
    manifest, compose = (exported(study, "recommended", form, tmp_path) for form in ("kubernetes", "compose"))
    for ran in (
        tool("kubernetes-validate", "--strict", manifest),
        tool("check-jsonschema", "--builtin-schema", "vendor.compose-spec", compose),
    ):
        assert ran.returncode == 0, ran.stdout + ran.stderr


def test_the_shell_preset_starts_the_stand_in_with_the_buckets_that_it_reads_back_to(study, tmp_path):
    settings, preset = study.spec.baseline.settings, exported(study, "recommended", "shell", tmp_path)
    rig = install(tmp_path, engine=settings.engine, device=settings.device, cards=2)
    start = start_by(preset, rig, tmp_path)
    listed = autotune("buckets", "--env-file", preset, "--kv-blocks", start.kv_blocks, "--json").json
    for phase in ("prompt", "decode"):
        warmed = getattr(start.bucket_lists, phase)
        if len(listed[phase][0]) == 2:  # the fork's buckets have two dimensions
            warmed = [(size, query if phase == "prompt" else blocks) for size, query, blocks in warmed]
        assert list(warmed) == list(map(tuple, listed[phase]))
    assert len(listed["prompt"]) + len(listed["decode"]) == study.config("recommended").result.buckets
