"""Built-in traffic: length distributions derived from public traces by benchmarks/derive_profiles.py."""

import json
from importlib.resources import files

import numpy as np

from autotune.core.traffic import Workload

PROFILE_NAMES = ("chat", "code", "rag", "long-context")


def profile_workload(name: str, seed: int) -> Workload:
    """Each band of prompt lengths has its own output lengths, which keeps the two correlated.

    Every seed gives the same lengths, in another pairing and order.
    """
    stored = json.loads(files("autotune.workload").joinpath("profiles.json").read_text(encoding="utf-8"))
    profile, levels = stored["profiles"][name], stored["levels"]
    rng = np.random.default_rng(abs(seed))
    per_band = profile["requests"] // len(profile["bands"])
    places = (np.arange(per_band) + 0.5) / per_band
    prompts = np.concatenate([np.interp(places, levels, band["prompt"]) for band in profile["bands"]])
    outputs = np.concatenate(
        [rng.permutation(np.interp(places, levels, band["output"])) for band in profile["bands"]]
    )
    order = rng.permutation(len(prompts))
    return Workload(
        name=name,
        prompt_tokens=np.rint(prompts[order]).astype(np.int64),
        output_tokens=np.rint(outputs[order]).astype(np.int64),
        credit=profile["credit"],
    )
