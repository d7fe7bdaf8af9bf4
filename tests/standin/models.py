"""The models that the stand-in can load."""

import json
import re
from pathlib import Path

from autotune.core.model.shape import ModelShape

_LLAMA = {"num_key_value_heads": 8, "vocab_size": 128256, "max_position_embeddings": 131072}
_SIZES = {"1": (16, 2048, 32, 8192), "8": (32, 4096, 32, 14336), "70": (80, 8192, 64, 28672)}
_SIZE_KEYS = ("num_hidden_layers", "hidden_size", "num_attention_heads", "intermediate_size")


def model_shape(name):
    """A folder's config.json, else the Llama 3 of the size in the name, else the one of 8B.

    The layers of a model that is not a plain one are read by the package, from a folder or its catalogue.
    """
    path = Path(name) / "config.json"
    if "llama-3" not in name.lower() and (family := _of_another_family(name, path)):
        return family
    if path.is_file():
        return _from_config(name, json.loads(path.read_text()))
    size = re.search(r"(?<![\d.])(1|8|70)b", name.lower())
    return _from_config(name, _LLAMA | dict(zip(_SIZE_KEYS, _SIZES[size[1] if size else "8"], strict=True)))


def _of_another_family(name, path):
    from autotune.predict.models.catalogue import CATALOGUE
    from autotune.predict.models.load import load_model

    if path.is_file() or name in CATALOGUE:
        model = load_model(name)
        if model.other_layers or model.tower or model.pooling or "embedding" in name.lower():
            return model
    return None


def _from_config(name, config):
    layers = config.get("num_hidden_layers") or config["n_layer"]
    hidden = config.get("hidden_size") or config["n_embd"]
    heads = config.get("num_attention_heads") or config["n_head"]
    kv_heads = config.get("num_key_value_heads", heads)
    head_dim = config.get("head_dim") or hidden // heads
    intermediate = config.get("intermediate_size", 4 * hidden)
    per_layer = hidden * (2 * head_dim * (heads + kv_heads) + 3 * intermediate)
    parameters = layers * per_layer + 2 * hidden * config["vocab_size"]
    return ModelShape(
        name=name,
        layers=layers,
        hidden=hidden,
        heads=heads,
        kv_heads=kv_heads,
        head_dim=head_dim,
        intermediate=intermediate,
        vocab=config["vocab_size"],
        max_positions=config.get("max_position_embeddings") or config["n_positions"],
        parameters=parameters,
        active_parameters=parameters,
    )
