"""The servers behind --server, --prometheus and a saved page: their settings and their traffic."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from urllib.parse import urlsplit

from autotune.core.errors import InputError
from autotune.core.messages.message import Message
from autotune.core.messages.wording import listed
from autotune.core.traffic import Workload
from autotune.server.live import ServerReport, ask_servers
from autotune.server.prometheus import read_window
from autotune.server.settings import require_one_model
from autotune.workload.histograms import NoTrafficError, workload_from_scrapes
from autotune.workload.lifetimes import Lifetime
from autotune.workload.readers.scrapes import Scrape
from autotune.workload.window import workload_from_lifetimes

_STILL_RUNNING_SECONDS = 300  # before the last scrape of any pod


@dataclass
class RunningFleet:
    place: str
    reports: list[ServerReport]
    lifetimes: list[Lifetime] = field(default_factory=list)  # Prometheus's, which know more of the traffic
    notes: list[Message] = field(default_factory=list)  # on the traffic

    def workload(self, seed: int) -> Workload:
        lengths = [report.max_model_len for report in self.reports]
        longest = max(filter(None, lengths)) if all(lengths) else None
        try:
            if self.lifetimes:
                drawn = workload_from_lifetimes("traffic in Prometheus", self.lifetimes, seed, longest)
                return replace(drawn, notes=(*drawn.notes, *self.notes))
            counting = [report.scrape for report in self.reports if report.scrape.complete]
            drawn = workload_from_scrapes("the server's traffic", counting, seed, longest)
        except NoTrafficError as error:
            raise self._no_traffic() from error
        text = "A server counts only since its own start, and tells no rate. --prometheus has neither limit."
        notes = [Message("counted_since_start", text)]
        if silent := [report.place for report in self.reports if not report.scrape.complete]:
            text = f"The traffic of {listed(silent)} is left out: /metrics has no statistics there."
            notes.append(Message("pods_without_statistics", text))
        return replace(drawn, notes=(*drawn.notes, *notes))

    def _no_traffic(self) -> NoTrafficError:
        if self.lifetimes:
            return NoTrafficError("No request finished in Prometheus's window.", "Give a longer --since.")
        if any(report.scrape.complete for report in self.reports):
            cause = f"{self.place} has finished no request since it started."
            return NoTrafficError(cause, "Ask again later, or give --prometheus or a trace.")
        cause = f"{self.place} shows no request statistics in /metrics, as under --disable-log-stats."
        return NoTrafficError(cause, "Start it without that flag, or give a trace.")


def ask_fleet(
    servers: Sequence[str],
    prometheus: str | None,
    selector: str | None,
    since: str | None,
    model: str | None = None,
) -> RunningFleet:
    """Where Prometheus watches several models, that of the servers is read, or else `model`."""
    if prometheus is None and (selector, since) != (None, None):
        flag = "--since" if selector is None else "--selector"
        raise InputError(f"{flag} chooses what to read from Prometheus.", "Give --prometheus URL too.")
    reports = ask_servers(servers)
    require_one_model(reports, "Give --server the pods of one model.")
    place = ", ".join(report.place for report in reports)
    if prometheus is None:
        return RunningFleet(place, reports)
    window = read_window(prometheus, selector, since)
    wanted = {name for report in reports for name in report.served_names} or {model or ""}
    lifetimes = [life for life in window.lifetimes if life.model in wanted]
    if not lifetimes:
        lifetimes = window.lifetimes
        every = [ServerReport(life.place, served_names=(life.model,)) for life in lifetimes]
        require_one_model(every, """Choose one, as in --selector 'model_name="NAME"'.""")
        if reports:
            text = f"Prometheus's traffic is that of {lifetimes[0].model}, which {place} does not serve."
            window.notes.append(Message("traffic_of_other_model", text))
    elif others := sorted({life.model for life in window.lifetimes} - wanted):
        text = f"The traffic of other models is left out: {listed(others)}."
        window.notes.append(Message("other_models_left_out", text))
    place = place or urlsplit(prometheus if "://" in prometheus else f"//{prometheus}").netloc
    return RunningFleet(place, reports or reports_of(latest_scrapes(lifetimes)), lifetimes, window.notes)


def latest_scrapes(lifetimes: Sequence[Lifetime]) -> list[Scrape]:
    """Of the pods that ran to the window's end, the newest first: their settings are today's."""
    last = {(life.target, life.model): life for life in lifetimes}.values()
    end = max((life.times[-1] for life in last), default=0.0)
    running = [life for life in last if life.times[-1] >= end - _STILL_RUNNING_SECONDS]
    return [life.scrape() for life in sorted(running, key=lambda life: -(life.born or life.times[0]))]


def reports_of(scrapes: Sequence[Scrape]) -> list[ServerReport]:
    return [
        ServerReport(scrape.place, scrape, (name,) if name and not name.startswith("-") else ())
        for scrape in scrapes
        for name in sorted(scrape.models)
    ]
