"""Candidates and predictors for the cost model's tests."""

from autotune.core.candidate import Candidate
from autotune.engine.settings import default_settings
from autotune.predict.models.load import load_model
from autotune.predict.predictor import Predictor
from tests.replay.cases import chatty
from tests.support import LLAMA_8B, autotune

LLAMA_70B = "meta-llama/Llama-3.1-70B-Instruct"
SHAPE = ("--input-len", 512, "--output-len", 64, "--batch-size", 16)
SERVED = {
    "model_id": LLAMA_8B,
    "num_prompts": 64,
    "completed": 64,
    "max_concurrency": 16,
    "request_rate": "inf",
    "total_input_tokens": 64 * 512,
    "total_output_tokens": 64 * 64,
    "output_throughput": 500.0,
}


def candidate_for(engine="plugin-0.26", env=None, **stated):
    settings = default_settings(engine, **{"max_model_len": 4096, "max_num_seqs": 64, **stated})
    return Candidate(settings=settings, env=env or {})


def predictor_for(model=LLAMA_8B, **more):
    return Predictor(load_model(model), chatty(300), **more)


def predict(*args, model=LLAMA_8B):
    """The command, with the settings of `candidate_for()` unless `args` replace them."""
    settings = ("--engine", "plugin-0.26", "--device", "gaudi3", "--max-model-len", 4096)
    return autotune("predict", "--model", model, *settings, "--max-num-seqs", 64, *args)
