"""Comparing two greedy answers, and measuring how far from a tie they parted.

Token ids are compared where the server returns them. The fork does not, so there it is the text without
white space, which tokenizers treat differently in a lone token and in a sentence.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

_ID_PREFIX = "token_id:"
_UNCOMPARED = re.compile(r"[\s\u2581\ufffd]")


@dataclass(frozen=True)
class Output:
    text: str
    ids: tuple[int, ...] | None = None

    def spelling(self, as_ids: bool) -> str:
        return "".join(f"{token}," for token in self.ids or ()) if as_ids else _UNCOMPARED.sub("", self.text)

    def agrees_with(self, other: "Output") -> bool:
        """Answers to one prompt may have been cut at different lengths."""
        as_ids = self.ids is not None and other.ids is not None
        shorter, longer = sorted((self.spelling(as_ids), other.spelling(as_ids)), key=len)
        return longer.startswith(shorter) and bool(shorter) == bool(longer)


@dataclass(frozen=True)
class Divergence:
    position: int
    gap: float  # how much lower the log-probability of the answer's token is than the best one's
    listed: bool  # if not, the token is none of the best few and `gap` is only the least it can be


@dataclass(frozen=True)
class Scores:
    """A greedy answer with the best few tokens' log-probabilities at each position."""

    tokens: Sequence[str]
    best: Sequence[Mapping[str, float]]

    def divergence(self, output: Output) -> Divergence | None:
        """Where the output first leaves this answer. What follows has another context, and proves nothing."""
        as_ids = output.ids is not None and all(token.startswith(_ID_PREFIX) for token in self.tokens)
        spelling, at = output.spelling(as_ids), 0
        for position, (token, best) in enumerate(zip(self.tokens, self.best, strict=False)):
            if at == len(spelling) and spelling:
                break
            if not spelling.startswith(expected := _spell(token, as_ids), at):
                rest = spelling[at:]
                taken = [value for other, value in best.items() if rest.startswith(_spell(other, as_ids))]
                gap = max(best.values()) - max(taken, default=min(best.values()))
                return Divergence(position, gap, listed=bool(taken))
            at += len(expected)
        return None


def _spell(token: str, as_ids: bool) -> str:
    return f"{token.removeprefix(_ID_PREFIX)}," if as_ids else _UNCOMPARED.sub("", token)
