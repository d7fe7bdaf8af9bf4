"""A mock vLLM and a mock Prometheus, on loopback."""

import json
import re
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import numpy as np

from tests.support import LLAMA_8B

NOW = 1_800_000_000
CACHE = {
    "block_size": 128,
    "cache_dtype": "auto",
    "enable_prefix_caching": False,
    "gpu_memory_utilization": 0.9,
    "num_gpu_blocks": 5600,
    "num_gpu_blocks_override": None,
    "mamba_block_size": None,
}
EDGES = (1, 2, 5, 10, 20, 50, 100, 200, 500, 1000, 2000, np.inf)
TRAFFIC = [(300, 40), (700, 120), (90, 16), (1500, 200)] * 10


@contextmanager
def listening(answer):
    """`answer(request)` gives (status, body[, headers]), or writes to the request itself."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.seen.append((self.path, self.headers["Authorization"]))
            with suppress(OSError):
                if reply := answer(self):
                    status, body, *headers = reply
                    body = json.dumps(body) if isinstance(body, dict) else body
                    body = body.encode() if isinstance(body, str) else body
                    self.send_response(status)
                    for name, value in dict(*headers, **{"Content-Length": len(body)}).items():
                        self.send_header(name, value)
                    self.end_headers()
                    self.wfile.write(body)

        def log_message(self, *_):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.seen, server.url = [], f"http://127.0.0.1:{server.server_port}"
    threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
    try:
        yield server
    finally:
        server.shutdown()
        server.server_close()


def samples(requests, model=LLAMA_8B, born=NOW - 999.5, engines=1, **cache):
    """(name, labels, value) of a process that has served these (prompt, output) lengths."""
    lengths, own = np.array(requests).reshape(-1, 2), {"engine": "0", "model_name": model}
    if born:
        yield "process_start_time_seconds", {}, born
    for side, tokens in zip(("prompt", "generation"), lengths.T, strict=True):
        name = f"vllm:request_{side}_tokens"
        for edge in EDGES:
            yield (
                f"{name}_bucket",
                own | {"le": str(float(edge)).replace("inf", "+Inf")},
                (tokens <= edge).sum(),
            )
        yield f"{name}_count", own, len(tokens)
        yield f"{name}_sum", own, tokens.sum()
    for engine in range(engines):
        config = CACHE | cache | {"engine": engine}
        yield "vllm:cache_config_info", {name: str(value) for name, value in config.items()}, 1


def line(name, labels, value):
    pairs = ",".join(f'{label}="{text}"' for label, text in labels.items())
    return f"{name}{{{pairs}}} {float(value)}" if pairs else f"{name} {float(value)}"


def page(requests=TRAFFIC, **details):
    return "".join(line(*sample) + "\n" for sample in samples(requests, **details))


def models(root=LLAMA_8B, name=None, length=4096, adapters=()):
    base = {"id": name or root, "root": root, "parent": None, "owned_by": "vllm", "max_model_len": length}
    return {"data": [base, *({"id": each, "root": "/lora", "parent": base["id"]} for each in adapters)]}


@contextmanager
def vllm(metrics=None, card=None, version="0.24.0"):
    """Its `pages` may be changed while it runs."""
    pages = {"/v1/models": card or models(), "/version": {"version": version}}
    pages["/metrics"] = page() if metrics is None else metrics
    with listening(lambda asked: (200, pages[asked.path]) if asked.path in pages else (404, "")) as server:
        server.pages = pages
        yield server


class History:
    """What Prometheus would have stored."""

    def __init__(self):
        self.series = {}

    def scrape(self, pod, at, requests, job="vllm", **details):
        for name, labels, value in samples(requests, **details):
            labels = {"__name__": name, **labels, "instance": pod, "job": job}
            self.series.setdefault(tuple(labels.items()), []).append([at, str(float(value))])

    def matrix(self, matches=lambda labels: True, start=0, end=np.inf):
        result = [
            {"metric": dict(labels), "values": within}
            for labels, values in self.series.items()
            if matches(dict(labels)) and (within := [each for each in values if start < each[0] <= end])
        ]
        return {"status": "success", "data": {"resultType": "matrix", "result": result}}

    def answer(self, request):
        asked = dict(parse_qsl(urlsplit(request.path).query))
        if asked["query"] == "time()":
            return 200, {"status": "success", "data": {"resultType": "scalar", "result": [NOW, str(NOW)]}}
        selector, seconds = re.fullmatch(r"\{(.*)\}\[(\d+)s\]", asked["query"]).groups()
        matchers = re.findall(r'(\w+)=(~?)("(?:[^"\\]|\\.)*")', selector)

        def matches(labels):
            return all(
                re.fullmatch(json.loads(text) if regex else re.escape(json.loads(text)), labels.get(name, ""))
                for name, regex, text in matchers
            )

        return 200, self.matrix(matches, float(asked["time"]) - int(seconds), float(asked["time"]))

    def open_metrics(self, shift):
        rows = (
            f"{line(labels[0][1], dict(labels[1:]), value)} {at + shift}\n"
            for labels, values in self.series.items()
            for at, value in values
        )
        return "".join(rows) + "# EOF\n"
