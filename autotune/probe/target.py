"""What a probe asks of a server."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol


class Token(NamedTuple):
    """When the first of the running sequences had written so many tokens."""

    seconds: float
    written: int


class SequencesEnded(Exception):
    """The first sequence has written all that it was asked for."""


class ProbedServer(Protocol):
    def now(self) -> float: ...

    async def time_prompt(self, tokens: int) -> float:
        """Seconds to the first token of a prompt that shares nothing with any other."""

    async def start(self, prompts: Sequence[int], output_tokens: int) -> None:
        """Add sequences with prompts of these lengths, and wait until each is decoding."""

    def lengths(self) -> list[int]:
        """The tokens that each running sequence holds."""

    async def next_token(self) -> Token: ...

    async def release(self) -> None:
        """Drop the running sequences, and wait until the server is idle."""
