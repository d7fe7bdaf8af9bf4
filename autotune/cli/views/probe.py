"""What `autotune probe` prints."""

import shlex
from typing import Any

from autotune.core.messages.wording import plural
from autotune.core.units import format_seconds
from autotune.probe.run import ProbeOutcome


def probe_document(outcome: ProbeOutcome, earlier_notes: list[str]) -> dict[str, Any]:
    times, error = outcome.times, outcome.error
    return {
        **times.model_dump(mode="json"),
        "compile_seconds": times.compile_seconds,
        "elapsed_seconds": outcome.seconds,
        "output": str(outcome.output),
        "coherence": outcome.coherence,
        "notes": [*earlier_notes, *outcome.notes],
        **({"error": error.cause, "fix": error.fix} if error else {}),
    }


def print_probe(outcome: ProbeOutcome, device: str) -> None:
    times = outcome.times
    where = "on a CPU, not a Gaudi" if times.source == "cpu" else f"measured on {device}"
    shapes = plural(len(times.shapes), "shape")
    print(f"Step times of {shapes}, {where}, in {format_seconds(outcome.seconds)}\n")
    print(f"{'phase':8}{'batch, query, blocks':24}{times.source + ' ms':>12}{'noise':>8}{'predicted ms':>14}")
    for each in times.shapes:
        shape = ", ".join(map(str, each.shape))
        predicted = f"{each.predicted_seconds * 1000:.1f}" if each.predicted_seconds else "-"
        print(f"{each.phase:8}{shape:24}{each.seconds * 1000:12.1f}{each.noise:8.1%}{predicted:>14}")
    if times.compile_seconds:
        print(f"\nNot warmed: a compile takes {format_seconds(times.compile_seconds)} (measured).")
    print(
        "\nThe server's metrics now count the probe's requests as traffic. "
        "Until it restarts, sweep with --workload, or with another pod as --server."
    )
    usage = f" Give sweep, predict or plan: --calibrate {shlex.quote(str(outcome.output))}"
    print(f"Saved to {outcome.output}.{usage if times.source == 'measured' else ''}")
