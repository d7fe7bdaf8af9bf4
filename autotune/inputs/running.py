"""The running service as a source: --server, --prometheus, or a saved page given as --workload."""

from dataclasses import dataclass

from autotune.core.messages.message import Message
from autotune.core.origin import Origin
from autotune.core.traffic import Workload
from autotune.engine.baseline_inputs import BaselineInputs
from autotune.engine.flags import flags
from autotune.inputs.model import SERVED_NAME, is_hub_id
from autotune.inputs.options import Options
from autotune.predict.models.load import built_in_name, load_model
from autotune.server.fleet import RunningFleet, ask_fleet, latest_scrapes, reports_of
from autotune.server.settings import reported_inputs, require_one_model
from autotune.workload.load import saved_metrics


@dataclass
class Running:
    fleet: RunningFleet
    saved: bool = False  # a file, whose traffic is read as any --workload is
    kept: Workload | None = None  # a resumed study's, since the counters have moved on

    def inputs_beside(self, stated: BaselineInputs) -> BaselineInputs:
        """What the servers add to all the other sources."""
        place, reports, model = self.fleet.place, self.fleet.reports, stated.settings.get("model")
        if self.saved and model:
            reports = [
                each for each in reports if not any(is_other_model(name, model) for name in each.served_names)
            ]
            if not reports or len({each.served_names for each in reports}) > 1:
                text = f"{place} is not of {model} alone, so only its traffic is used."
                sized = any(each.scrape.cache_configs for each in self.fleet.reports)
                return BaselineInputs(Origin("server"), notes=[Message("traffic_only", text)] * sized)
        require_one_model(reports, "Give --model, or the pages of one model.")
        inputs = reported_inputs(reports, place)
        named = inputs.settings.get("model", "")
        if not reports[0].model and "/" not in named and (known := built_in_name(named)):
            inputs.settings["model"] = known
        if model and is_other_model(named, model):
            inputs.settings.pop("extra_args", None)
        elif named and named != (model or inputs.settings["model"]) and not inputs.states(SERVED_NAME):
            inputs.add_args([SERVED_NAME, named])
        given = flags(inputs.settings.pop("extra_args", ()))
        if not stated.has_command:
            inputs.add_args([word for flag in given if not stated.states(flag.name) for word in flag.words])
        if differences := ", ".join(_overruled(inputs, stated)):
            text = f"The server runs otherwise than stated, and what is stated is used: {differences}."
            inputs.notes.append(Message("server_overruled", text))
        return inputs


def read_running(options: Options) -> Running | None:
    window = (options.prometheus, options.selector, options.since)
    if options.server or window != (None, None, None):
        return Running(ask_fleet(options.server, *window, options.model))
    if not isinstance(options.workload, str):  # a page in a mix gives only its traffic
        return None
    scrapes, lifetimes = saved_metrics(options.workload)
    reports = reports_of([*scrapes, *latest_scrapes(lifetimes)])
    return Running(RunningFleet(options.workload, reports), saved=True) if reports else None


def is_other_model(served: str, stated: str) -> bool:
    """An alias or a container's folder may stand for any model."""
    if served.rstrip("/").rpartition("/")[2].lower() == stated.rstrip("/").rpartition("/")[2].lower():
        return False
    first, second = built_in_name(served), built_in_name(stated)
    if first and second:
        return load_model(first).parameters != load_model(second).parameters
    return all(built_in_name(name) or is_hub_id(name) for name in (served, stated))


def _overruled(reported: BaselineInputs, stated: BaselineInputs) -> list[str]:
    return [
        f"--{name.replace('_', '-')} {stated.settings[name]} (the server has {value})"
        for name, value in reported.settings.items()
        if name not in ("extra_args", "engine")
        and stated.origin(name).kind in ("file", "flag")
        and (
            is_other_model(value, stated.settings[name])
            if name == "model"
            else value != stated.settings[name]
        )
    ]
