"""Telling broken text from prose, without knowing what it should have said."""

import re
import unicodedata
from typing import Literal

Flaw = Literal["empty", "repeating", "garbled"]
_LOOP = re.compile(r"(.{1,24}?)\1{7,}", re.DOTALL)
_UNDECODABLE = "\ufffd"
_LEAST_ODD_CHARACTERS = 3  # prose has the odd symbol too
_ONE_LANGUAGE = {"HIRAGANA": "CJK", "KATAKANA": "CJK", "KATAKANA-HIRAGANA": "CJK"}


def flaw_of(text: str) -> Flaw | None:
    if not text.strip():
        return "empty"
    if _is_garbled(text.rstrip(_UNDECODABLE) or text):  # an answer may be cut in the middle of a character
        return "garbled"
    looping = any(2 * len(loop[0]) >= len(text) for loop in _LOOP.finditer(text))
    return "repeating" if looping else None


def _is_garbled(text: str) -> bool:
    """Bytes that are not text, or a jumble of scripts. One foreign script is only another language."""
    odd = [kind for kind in map(_odd_kind, text) if kind]
    return len(odd) >= _LEAST_ODD_CHARACTERS and (len(set(odd)) > 1 or odd[0] == "bytes")


def _odd_kind(character: str) -> str | None:
    category = unicodedata.category(character)
    if character == _UNDECODABLE or (category in ("Cc", "Co", "Cs") and not character.isspace()):
        return "bytes"
    if character.isascii() or not category.startswith("L"):
        return None
    script = unicodedata.name(character, "LATIN").split()[0]
    return None if script == "LATIN" else _ONE_LANGUAGE.get(script, script)
