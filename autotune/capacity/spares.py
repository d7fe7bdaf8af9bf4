"""Why a plan's configs have the spares that they have."""

from collections.abc import Iterator, Sequence

from autotune.core.capacity import ReplicaCapacity
from autotune.core.messages.message import Message
from autotune.core.units import format_seconds


def spares_notes(rows: Sequence[ReplicaCapacity], request_rate: float) -> Iterator[Message]:
    """Spares are the rise in the rate over a replica's own rate. A quick start lowers only the first."""
    known = [
        (row.ready_seconds or 0.0, (row.burst_factor or 1) - 1, fleet.expected.spares, row)
        for row in rows
        if (fleet := row.fleet(request_rate)) and fleet.expected.spares is not None
    ]
    if len(known) < 2 or not any(spares for _, _, spares, _ in known):
        return
    known.sort(key=lambda each: each[0])
    (soonest, least, spares, quickest), (latest, most, _, _) = known[0], known[-1]
    lead, (first, last) = (
        "Spares carry the rate's rise until a new replica serves",
        map(format_seconds, (soonest, latest)),
    )
    saves = f"{least:.0%}" != f"{most:.0%}"
    if saves:
        text = f"{lead}: {least:.0%} within {first}, and {most:.0%} within {last}."
    else:
        text = (
            f"{lead}. It is {most:.0%} within {first} as within {last}, so here a quicker start saves none."
        )
    if fewer := [row for _, _, own, row in known if own < spares]:
        slower = all((quickest.requests_per_second or 0) < (row.requests_per_second or 0) for row in fewer)
        why = "each of its replicas serves less" if slower else "its last replica has less room left"
        text += f" {quickest.name} starts soonest and still needs more, since {why}."
    yield Message("spares", text, quicker_start_saves=saves, least_rise=least, most_rise=most)
