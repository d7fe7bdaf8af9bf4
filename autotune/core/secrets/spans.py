"""Where a text holds a secret: by a token's own look, its place in a URL, or the name before it."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

REDACTED = "[redacted]"
_MOST_LISTED = 256  # keys in one list
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")
_ALWAYS = re.compile(r"(?:PASSWORD|PASSWD|PASSPHRASE|SECRET|CREDENTIAL|(?:API|ACCESS|SECRET)KEY)S?$")
_AT_THE_END = {"TOKEN", "KEY", "PASS", "PWD", "AUTH", "AUTHORIZATION", "COOKIE", "PAT", "AUTHTOKEN"}
_WHOSE = {"API", "ACCESS", "AUTH", "HF", "HUB", "PRIVATE", "SESSION", "BEARER", "LICENSE", "MASTER"}
# The name of a model's token, of a rate, or of a dictionary's key.
_ORDINARY = {"BOS", "EOS", "PAD", "UNK", "SEP", "CLS", "MASK", "STOP", "START", "END", "IMAGE", "VIDEO"}
_ORDINARY |= {"AUDIO", "PER", "FIRST", "LAST", "NEXT", "SPECIAL", "CACHE", "SORT", "LOOKUP", "PUBLIC"}
_ABOUT_ONE = {"FILE", "PATH", "DIR", "NAME", "REF", "TTL", "TIMEOUT", "LENGTH", "HEADER"}
_IN_A_QUERY = re.compile(r"(?:sig|signature|code|jwt|sas)$", re.IGNORECASE)
_SWITCH = re.compile(r"[01]|true|false|none|null|yes|no|on|off", re.IGNORECASE)
_NUMBER = re.compile(r"-?\d{1,5}(?:\.\d+)?")
_STAND_IN = re.compile(r"\$\{\w+\}|\$\([A-Z_0-9]+\)|\$[A-Z_][A-Z_0-9]*|\*+|\[?redacted\]?|")

_WELL_KNOWN = re.compile(
    r"\b(?:hf_[A-Za-z0-9]{20,}|(?:sk-|glpat-|nvapi-|xox[abps]-|gh[opsu]_|github_pat_)[\w-]{20,}"
    r"|A[KS]IA[A-Z0-9]{16}\b|(?<!-)eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*)"
    r"|(?<=\bBearer )[\w.~+/=-]{6,}"
    r"|(?<=\bBasic )(?=[A-Za-z]*[\d+/=]|\w+[a-z][A-Z]\w*[a-z][A-Z])[A-Za-z\d+/]{11,}=*"
    r"|(?:(?<=hooks\.slack\.com/services/)|(?<=/api/webhooks/))[\w/-]{20,}"
    r"|(?<=PRIVATE KEY-----)[\w\s+/=\\]{20,}"
)
# A password may hold an unescaped @ or /. A port before a path, or a tag before a digest, is none.
# Some JSON writers escape each slash.
_USERINFO = re.compile(
    r""":\\?/\\?/([^\s/:@"']{0,200}:(?!\d{1,5}[/?,])[^\s"'@]{1,500}(?:@[^\s/?,"'@]{0,200})*|[^\s/:?@"']{1,500})"""
    r"@(?!sha256:)"
)
_NAMED = re.compile(
    r"(?<![\w-])(?=[\w-]{0,80}?(?:token|key|secret|pass|pwd|auth|credential|cookie|sig|code|jwt|sas|pat))"
    r"""(?P<name>[\w-]{1,100})(?P<closed>\\{0,3}["'])?(?P<sign> ?= ?| ?:[ \t]{0,8}| +)""",
    re.IGNORECASE,
)
_DOTTED_FLAG = re.compile(r"--[\w.-]+\.$")
_QUOTED = re.compile(
    r"""\s{0,40}(?:\\"(.{0,8000}?)\\"|"((?:[^"\\\n]|\\.){0,8000})"|'((?:[^'\\\n]|\\.){0,8000})')"""
)
_BARE = re.compile(r"""["']?(?:(?:Bearer|Basic|Token) )?(\$\{\w+\}|\$\(\w+\)|[^\s"',;&)\]}{\\]{1,8000})""")


class Span(NamedTuple):
    start: int
    end: int
    key: str  # what the text calls it, if anything


def names_a_secret(name: str, value: str = "") -> bool:
    """HF_TOKEN and `accessKey` do; MAX_NUM_BATCHED_TOKENS, `eos_token` and a switch do not."""
    if _SWITCH.fullmatch(value):
        return False
    certainty = _certainty(name)
    return certainty == "sure" or (certainty == "likely" and not _NUMBER.fullmatch(value))


@lru_cache(maxsize=4096)
def _certainty(name: str) -> str | None:
    words = [word.upper() for word in _WORD.findall(name) if not word.isdigit()]
    if not words or words[-1] in _ABOUT_ONE or name in ("PWD", "OLDPWD"):
        return None
    pairs = list(zip(["", *words], words, strict=False))
    owned = any(whose in _WHOSE and word in ("TOKEN", "KEY", "KEYS") for whose, word in pairs)
    if owned or any(map(_ALWAYS.search, words)):
        return "sure"
    return "likely" if words[-1] in _AT_THE_END and pairs[-1][0] not in _ORDINARY else None


def is_stand_in(value: str) -> bool:
    """Empty, masked, or a reference to a variable."""
    return _STAND_IN.fullmatch(value) is not None


def secret_spans(text: str) -> list[Span]:
    """In order, and never overlapping."""
    found = [Span(*match.span(), "") for match in _WELL_KNOWN.finditer(text)]
    for match in _USERINFO.finditer(text):
        if not is_stand_in(match[1].rpartition(":")[2]) or match[1].endswith(":"):
            found.append(Span(*match.span(1), "login"))
    spans: list[Span] = []
    for span in sorted([*_named_values(text), *found], key=lambda span: (span.start, -span.end)):
        if spans and span.start < spans[-1].end:
            spans[-1] = spans[-1]._replace(end=max(span.end, spans[-1].end))
        elif not is_stand_in(text[span.start : span.end]):
            spans.append(span)
    return spans


def _named_values(text: str) -> Iterator[Span]:
    done = 0
    for match in _NAMED.finditer(text):
        if match.start() < done:  # within a secret, which is not read again
            continue
        name, sign, at = match["name"], match["sign"].strip(), match.start()
        signed = sign == "=" and text[at - 1 : at] in ("?", "&") and _IN_A_QUERY.search(name)
        flag = name.startswith("--") or bool(_DOTTED_FLAG.search(text, max(0, at - 200), at))
        assigned = _is_assignment(name, sign, bool(match["closed"])) if sign else flag
        if not signed and not (assigned and _certainty(name)):
            continue
        for start, end in _values(text, match.end()):
            value = text[start:end]
            # After a space comes prose ("give --api-key or ..."), unless it looks like a key.
            prose = not sign and (value.startswith("-") or (value.rstrip(".:").isalpha() and len(value) < 12))
            if not prose and (signed or names_a_secret(name, value)):
                done = end
                yield Span(start, end, name)


def _is_assignment(name: str, sign: str, quoted: bool) -> bool:
    """As against prose, such as "Invalid token: x"."""
    return (
        sign == "=" or quoted or _certainty(name) == "sure" or name.lower() == "authorization" or "_" in name
    )


def _values(text: str, at: int) -> Iterator[tuple[int, int]]:
    """One value, or each of a list."""
    listed = text.startswith("[", at) and not text.startswith(REDACTED, at)
    at += listed
    for _ in range(_MOST_LISTED):
        if not (value := _QUOTED.match(text, at) or _BARE.match(text, at)):
            return
        yield value.span(value.lastindex or 0)
        at = value.end() + 1
        if not listed or text[at - 1 : at] != ",":
            return
