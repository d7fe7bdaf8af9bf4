"""Stored studies for the capacity plan's tests, made without a search."""

from dataclasses import replace

import numpy as np

from autotune.core.candidate import Candidate
from autotune.core.outcome import ConfigSummary, Outcome
from autotune.core.spec import Spec
from autotune.engine.settings import default_settings
from autotune.predict.models.load import load_model
from autotune.predict.predictor import Predictor
from autotune.study.store import create_study, load_study, save_outcome
from autotune.workload.summary import summarize
from tests.replay.cases import chatty
from tests.support import LLAMA_8B

FINE = {
    "VLLM_BUCKETING_STRATEGY": "lin",
    "VLLM_PROMPT_CTX_BUCKET_STEP": "16",
    "VLLM_DECODE_BLOCK_BUCKET_STEP": "256",
}


def bursty(count=1200):
    """Two requests a second, and eight for a fifth of the requests."""
    gaps = np.full(count, 1 / 2)
    gaps[count // 2 : count * 7 // 10] = 1 / 8
    return replace(chatty(count), arrival_seconds=gaps.cumsum() - gaps[0])


def make_study(folder, workload, *, model=LLAMA_8B, baseline_result=None, with_pick=True, **stated):
    settings = default_settings("plugin-0.26", **{"max_model_len": 4096, "model": model, **stated})
    predictor = Predictor(load_model(model), workload)

    def config(name, env, strategy, result=None):
        candidate = Candidate(settings=settings, env=env)
        result = result or predictor.evaluate(candidate)
        return ConfigSummary(name=name, candidate=candidate, strategy=strategy, result=result)

    baseline = config("baseline", {}, "exp", baseline_result)
    picks = {"recommended": config("recommended", FINE, "lin")} if with_pick else {}
    spec = Spec(
        mode="predict", baseline=baseline.candidate, model=predictor.model, workload=summarize(workload)
    )
    create_study(folder, spec, workload, (), ())
    save_outcome(folder, Outcome(source=baseline.result.source, verdict="", baseline=baseline, picks=picks))
    return load_study(folder)
