"""The stand-in's language model: a hash of all tokens so far picks five candidates and their logits.

Like a real one, it carries on a prompt that only repeats itself.
"""

import itertools
import math
import random
import re
import zlib

_LEXICON = """
the of and to in is that for it as was with be by on not he this are or his from at which but have an had
they you were their one all we can her has there been if more when will would who so no river harbour
stone window garden morning letter market winter bridge engine teacher village story candle mountain
paper forest walked opened carried found brought heard built crossed waited quiet old bright narrow early
warm distant
"""
_WORDS = _LEXICON.split()
_DEBRIS = ("\ufffd", "ズ", "้", "щ", "\ufffd\ufffd", "뷁", "_{{", "ة", "Ġ", "\x07")
_WORD_IDS = range(256, 1000)  # lower ids stand for odd bytes and fragments; 0 has no text
_TEXT_IDS = range(1000, 30000)  # for the words of prompts
_SPELLINGS = {}
_PERIODS = range(4, 64)
_DIMENSIONS = 64
_MASK = 2**61 - 1
CANDIDATES = 5


def tokenize(text):
    pieces = re.findall(r"\w+|[^\w\s]", text)
    tokens = [_TEXT_IDS[zlib.crc32(piece.encode()) % len(_TEXT_IDS)] for piece in pieces]
    _SPELLINGS.update(zip(tokens, pieces, strict=True))
    return tokens


def token_text(token):
    if token >= _WORD_IDS.start:
        return " " + _SPELLINGS.get(token, _WORDS[token % len(_WORDS)])
    return _DEBRIS[token % len(_DEBRIS)] if token else ""


def _advance(state, token):
    return hash((state, token)) & _MASK


def _refrain(prompt):
    """What follows in a prompt that is one passage three times or more."""
    for period in _PERIODS:
        if len(prompt) >= 3 * period and prompt[0] == prompt[period] and prompt[period:] == prompt[:-period]:
            return itertools.cycle(prompt[-period:])
    return None


class Writer:
    """Continues one prompt greedily. `flaw` is None, "garbage", "wrong_words", "empty" or "repeating"."""

    def __init__(self, prompt, noise, dice):
        self.state, self.noise, self.dice = 1, noise, dice
        for token in prompt:
            self.state = _advance(self.state, token)
        self.flaw, self.refrain = None, _refrain(prompt)

    def write(self, with_logprobs):
        """The next token, and (token, log-probability) pairs with the best first if they are wanted."""
        if self.refrain and not self.flaw:
            others = [(_candidate(self.state, rank), -6.0 - rank) for rank in range(1, CANDIDATES)]
            ranked = [(next(self.refrain), -0.01), *others]
        elif self.flaw in (None, "wrong_words"):
            state = _advance(self.state, -1) if self.flaw else self.state
            ranked = self._rank(state) if with_logprobs or self.noise else [(_candidate(state, 0), 0.0)]
        else:
            fixed = {"empty": 0, "repeating": _WORD_IDS.start}
            first = fixed[self.flaw] if self.flaw in fixed else self.dice.randrange(1, 500)
            ranked = [(first + rank, -2.0 - 1.5 * rank) for rank in range(CANDIDATES)]
        token = ranked[0][0]
        self.state = _advance(self.state, token)
        return token, ranked

    def _rank(self, state):
        # As in real text, the best token's lead is usually clear and now and then next to nothing.
        lead = -2.0 * math.log(1 - (state >> 20) % 10007 / 10007)
        logits = [0.0] + [-lead - 1.1 * rank for rank in range(CANDIDATES - 1)]
        if self.noise:
            logits = [logit + self.dice.gauss(0, self.noise) for logit in logits]
        total = math.log(1.1 * sum(map(math.exp, logits)))
        scored = [(_candidate(state, rank), logit - total) for rank, logit in enumerate(logits)]
        return sorted(scored, key=lambda pair: -pair[1])


def embed(prompt, flaw, noise, dice):
    """A unit vector that counts the prompt's tokens, so that like prompts lie close."""
    vector = [dice.gauss(0, noise / 10) for _ in range(_DIMENSIONS)]
    if flaw:
        dice = random.Random(hash(tuple(prompt))) if flaw == "wrong_words" else dice
        prompt = [dice.randrange(_DIMENSIONS) for _ in range(8)]
    for token in prompt:
        vector[token % _DIMENSIONS] += 1
    length = math.hypot(*vector)
    return [value / length for value in vector]


def _candidate(state, rank):
    return _WORD_IDS[(state + 7 * rank) % len(_WORD_IDS)]
