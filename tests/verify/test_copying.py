import asyncio

import pytest

from autotune.measure.benchmarks.client import RequestRefused
from autotune.verify.copying import check_copying


class Scripted:
    """A client whose server completes and chats as given. None refuses."""

    def __init__(self, complete, chat):
        self.complete, self.chat = complete, chat

    async def whole(self, payload, path=""):
        if not (self.chat if path else self.complete):
            raise RequestRefused("HTTP 400")
        if path:
            return {"choices": [{"message": self.chat(payload["messages"][0]["content"])}]}
        return {"choices": [{"text": self.complete(payload["prompt"])}]}


def fluent(prompt):
    return " and then they all walked home along the river."


@pytest.mark.parametrize(
    ("complete", "chat", "status"),
    [
        (lambda prompt: ", ".join(prompt.title().split()[4:12]), None, "passed"),
        (fluent, lambda asked: {"content": None, "reasoning": f"They say: {asked}"}, "passed"),
        (fluent, lambda asked: {"content": fluent(asked)}, "failed"),
        (fluent, None, "failed"),
        (lambda prompt: f" {prompt.split()[-1]}" * 16, None, "failed"),
        (lambda prompt: "", None, "failed"),
        (None, None, "skipped"),
    ],
)
def test_a_model_must_copy_in_a_completion_or_else_in_a_chat(complete, chat, status):
    assert asyncio.run(check_copying(Scripted(complete, chat), "model")).status == status
