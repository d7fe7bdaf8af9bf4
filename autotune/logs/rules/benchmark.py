"""What vLLM's three benchmarks print."""

from autotune.logs.parsing.builder import MOST_NAMES, StartBuilder
from autotune.logs.parsing.scan import Hit
from autotune.logs.rules.rule import INT, NUMBER, rule

_CENTS = r"\d{1,15}\.\d\d"  # the table always prints two decimals, so a shorter number was cut
_COUNTS = {
    "Successful requests:": "completed",
    "Failed requests:": "failed",
    "Total input tokens:": "total_input_tokens",
    "Total generated tokens:": "total_output_tokens",
}
_RATES = {
    "Benchmark duration (s):": "duration",
    "Request throughput (req/s):": "request_throughput",
    "Output token throughput (tok/s):": "output_throughput",
}


def _record(builder: StartBuilder, kind: str, **figures: float) -> None:
    """A figure that the last run already has begins another run."""
    runs = builder.benchmarks
    if not runs or runs[-1][0] != kind or figures.keys() & runs[-1][1].keys():
        runs.append((kind, {}))
        del runs[:-MOST_NAMES]
    runs[-1][1].update(figures)
    builder.carry_on()
    builder.closing |= kind != "serve"  # these run their own engine, and exit next


@rule("Avg latency:", rf" ({NUMBER}) seconds")
def latency(builder: StartBuilder, hit: Hit) -> None:
    _record(builder, "latency", avg_latency=float(hit[1]))
    builder.lines["latency"] = hit.quote()


@rule(tuple(f"{percent}% percentile latency:" for percent in (50, 90, 99)), rf" ({NUMBER}) seconds")
def latency_percentile(builder: StartBuilder, hit: Hit) -> None:
    name = f"p{hit.anchor[:2]}_latency"
    _record(builder, "latency", **{name: float(hit[1])})
    builder.lines[name] = hit.quote()


@rule("E2E Throughput:", rf" ({NUMBER}) tokens/s")
def end_to_end(builder: StartBuilder, hit: Hit) -> None:
    _record(builder, "latency", output_throughput=float(hit[1]))


@rule(
    "Throughput:",
    rf" (?P<requests_per_second>{NUMBER}) requests/s(?:, (?P<tokens_per_second>{NUMBER}) (?:total )?tokens/s"
    rf"(?:, (?P<output_throughput>{NUMBER}) output tokens/s)?)?",
)
def throughput(builder: StartBuilder, hit: Hit) -> None:
    figures = {name: float(text) for name, text in hit.match.groupdict().items() if text}
    _record(builder, "throughput", **figures)


@rule(tuple(_COUNTS), rf"\x20{{1,60}}({INT})\s")
def serve_count(builder: StartBuilder, hit: Hit) -> None:
    _record(builder, "serve", **{_COUNTS[hit.anchor]: int(hit[1])})
    if int(hit[1]) or hit.anchor.startswith("Successful"):
        builder.lines[_COUNTS[hit.anchor]] = hit.quote()


@rule(tuple(_RATES), rf"\x20{{1,60}}({_CENTS})")
def serve_rate(builder: StartBuilder, hit: Hit) -> None:
    _record(builder, "serve", **{_RATES[hit.anchor]: float(hit[1])})


@rule((" TTFT (ms):", " TPOT (ms):", " ITL (ms):", " E2EL (ms):"), rf"\x20{{1,60}}({_CENTS})")
def serve_latency(builder: StartBuilder, hit: Hit) -> None:
    statistic = hit.prefix.rpartition(" ")[2].rpartition('"')[2].lower()
    if statistic in ("mean", "median", "p50", "p90", "p95", "p99"):
        _record(builder, "serve", **{f"{statistic}_{hit.anchor.split()[0].lower()}_ms": float(hit[1])})
