"""The totals and statistics that a spreadsheet or a benchmark puts among a table's requests."""

import re
from typing import Literal

_SUMS = r"(?:grand|sub)?totals?|sums?|summary|averages?|avg|means?|medians?|summe|gesamt|mittelwert|moyenne"
_STATISTICS = (
    r"min(?:imum)?|max(?:imum)?|std|stdev|stddev|sd|standard|dev|deviation|var|variance|count|overall|all"
    r"|grand|sub|percentile|p(?:25|50|75|90|95|99|999)|\d\dth|\d\d%"
)
_SUM, _STATISTIC = re.compile(_SUMS), re.compile(f"{_SUMS}|{_STATISTICS}")
_FILLER = {"of", "and", "per", "request", "requests", "tokens", "row", "rows", "9"}
_LONGEST_LABEL = 40


def summary_label(label: str, *, among_numbers: bool) -> Literal["sure", "if_last"] | None:
    """`among_numbers`: it stands where requests have a time or a count. Elsewhere Max may be a user."""
    if len(label) > _LONGEST_LABEL:
        return None
    words = [word for word in re.findall(r"[^\W_]+%?", label.casefold()) if word not in _FILLER]
    known = [word for word in words if _STATISTIC.fullmatch(word)]
    if not known or (len(known) < len(words) and not among_numbers):
        return None
    return "sure" if among_numbers or any(map(_SUM.fullmatch, known)) else "if_last"
