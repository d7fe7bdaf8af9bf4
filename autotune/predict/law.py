"""Seconds per forward at a padded shape. The replay calls these from compiled code."""

from typing import NamedTuple

from numba import njit


class SpeedLaw(NamedTuple):
    """A roofline for one model on one group of cards. Every field is in seconds."""

    step: float  # once per scheduler step, whatever it holds
    forward: float  # once per forward
    weights: float  # to read the weights once
    token: float  # matrix work per token
    link_token: float  # traffic between cards per token
    sequence: float  # output head and sampling per sequence
    attention: float  # per pair of a query token and a token that it attends to
    kv_token: float  # to read one token's keys and values
    compile: float  # the stall when an unwarmed shape first runs


@njit(cache=True)
def prompt_seconds(law: SpeedLaw, batch: int, query: int, context_tokens: int) -> float:
    tokens = batch * query
    attention = law.attention * tokens * (query + 2 * context_tokens) + law.kv_token * batch * context_tokens
    matrices = max(law.token * tokens, law.weights)
    return law.forward + matrices + attention + law.link_token * tokens + law.sequence * batch


@njit(cache=True)
def decode_seconds(law: SpeedLaw, batch: int, kv_tokens: int) -> float:
    """`kv_tokens` is the padded total over the batch."""
    matrices = max(law.token * batch, law.weights)
    return law.forward + matrices + law.kv_token * kv_tokens + (law.link_token + law.sequence) * batch
