"""Whether a running server's model works at all, judged with no other server to compare with.

Every working language model, down to the smallest, carries on a list that it has seen several times. The
lists are arbitrary, so that takes attention to the prompt: fluent text from a broken engine fails too.
"""

import re
from contextlib import suppress
from typing import Any

from autotune.core.messages.check import Check
from autotune.measure.benchmarks.client import Client, RequestRefused
from autotune.measure.checks import failed, passed, skipped

NAME = "coherence"
PASSAGES = (
    "river candle doctor yellow engine forest button winter ladder coffee island pencil",
    "garden silver monkey ticket window butter planet hammer valley orange jacket mirror",
    "bottle tiger market purple bridge cheese rocket finger desert guitar castle lemon",
    "rabbit copper school thunder basket onion camera pillow ocean farmer needle train",
    "dragon carpet sugar helmet village spider marble kitchen anchor wheat letter moon",
    "pepper tunnel horse blanket museum apple soldier cloud barrel violin street honey",
)
LEAST_RIGHT = 2  # chance gives none, and a weak or tuned model may break off on some
FIX = (
    "Do not deploy this. Check the weights (not --load-format dummy), the tensor-parallel size, "
    "the FP8 scales, and that the release supports this model."
)
_REPEATS = 4
_BEGUN_WORDS, _EXPECTED_WORDS = 4, 4
_ANSWER_TOKENS = 16
_CHAT_TOKENS = 256  # a reasoning model thinks first, and quotes the list as it does
_SHOWN_CHARACTERS = 40


async def check_copying(client: Client, model: str) -> Check:
    """Sends six short requests, one at a time, and six more if they fail. `model` is the served name.

    Raises `RequestFailed` if the server fails or goes away. One that refuses the prompts is skipped.
    """
    try:
        answers = [await _continue(client, model, passage) for passage in PASSAGES]
    except RequestRefused as refusal:
        return skipped(NAME, "refused", f"the server refuses text prompts of about 60 tokens ({refusal})")
    wrong = [pair for pair in zip(PASSAGES, answers, strict=True) if not _carries_on(*pair)]
    right, total = len(PASSAGES) - len(wrong), len(PASSAGES)
    detail = f"It carried on {right} of {total} repeated lists of words"
    if right >= LEAST_RIGHT:
        return passed(NAME, f"{detail}.", right=right, asked=total)
    with suppress(RequestRefused):  # a base model has no chat template
        # Some instruction-tuned models write nothing sensible outside their template.
        repeated = sum([_carries_on(passage, await _repeat(client, model, passage)) for passage in PASSAGES])
        if repeated >= LEAST_RIGHT:
            detail = f"Asked in a chat, it repeated {repeated} of {total} lists of words."
            return passed(NAME, detail, right=repeated, asked=total)
    passage, answer = wrong[0]
    example = f"for {' '.join(_expected(passage))!r} it wrote {answer[:_SHOWN_CHARACTERS]!a}"
    return failed(NAME, f"{detail}, which any working model can: {example}.", FIX, right=right, asked=total)


def _expected(passage: str) -> list[str]:
    return passage.split()[_BEGUN_WORDS : _BEGUN_WORDS + _EXPECTED_WORDS]


def _carries_on(passage: str, answer: str) -> bool:
    return "".join(_expected(passage)) in re.sub(r"[^a-z]", "", answer.lower())


def _greedy(model: str, tokens: int) -> dict[str, Any]:
    # A penalty from the model's generation_config.json would punish just what is asked for.
    penalties = {"repetition_penalty": 1.0, "frequency_penalty": 0.0, "presence_penalty": 0.0}
    return {"model": model, "max_tokens": tokens, "temperature": 0.0, **penalties}


async def _continue(client: Client, model: str, passage: str) -> str:
    """As text, so that the server adds the start token, without which some models fail."""
    prompt = f"{passage}. " * _REPEATS + " ".join(passage.split()[:_BEGUN_WORDS])
    answer = await client.whole(_greedy(model, _ANSWER_TOKENS) | {"prompt": prompt})
    return "".join(str(choice.get("text") or "") for choice in answer.get("choices") or ())


async def _repeat(client: Client, model: str, passage: str) -> str:
    messages = [{"role": "user", "content": f"Repeat these words exactly: {passage}"}]
    answer = await client.whole(_greedy(model, _CHAT_TOKENS) | {"messages": messages}, "/v1/chat/completions")
    said = [choice.get("message") for choice in answer.get("choices") or ()]
    return " ".join(str(part) for message in said if isinstance(message, dict) for part in message.values())
