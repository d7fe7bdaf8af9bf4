"""Text that only the running system knows. It is marked in place, so it taints whatever is built from it."""

import re
from urllib.parse import quote, unquote

_OPEN, _CLOSE = "\ufdd0", "\ufdd1"  # Unicode keeps these for a program's own use
_MARKED = re.compile(f"{_OPEN}([^{_CLOSE}]*){_CLOSE}")


def unknown(reference: str) -> str:
    """Quoted, so that no later split or expansion takes it apart."""
    return _OPEN + quote(reference[:80], safe="", errors="replace") + _CLOSE


def is_known(text: str) -> bool:
    return _OPEN not in text


def references(text: str) -> list[str]:
    """What the text waits for, such as `$MODEL`. Never its other parts, which may be secret."""
    return list(dict.fromkeys(unquote(found) for found in _MARKED.findall(text)))


def is_unset(text: str) -> bool:
    """Whether it is just a variable that nothing sets."""
    return bool(_MARKED.fullmatch(text) and re.fullmatch(r"\$\w+", references(text)[0]))


def variable_of(text: str) -> str | None:
    """NAME, if the text is just $NAME, or $(NAME) as Kubernetes writes it."""
    found = _MARKED.fullmatch(text) and re.fullmatch(r"\$\(?([A-Za-z_]\w*)\)?", references(text)[0], re.ASCII)
    return found[1] if found else None


def as_written(text: str) -> str:
    return _MARKED.sub(lambda found: unquote(found[1]), text)
