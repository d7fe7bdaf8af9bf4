import gzip
import json
import time

import pytest

from autotune.core.errors import InputError
from autotune.server import endpoint
from autotune.server.endpoint import VLLM, Endpoint
from tests.server.mocks import listening, vllm
from tests.support import autotune

TOKEN = "plain words nobody guesses"
SOURCES = {"--server": "VLLM_API_KEY", "--prometheus": "PROMETHEUS_TOKEN"}


def silent(request):
    time.sleep(1)


def dripping(request):
    request.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
    for _ in range(100):
        request.wfile.write(b" ")
        time.sleep(0.02)


def cut_off(request):
    request.wfile.write(b'HTTP/1.1 200 OK\r\nContent-Length: 500\r\n\r\n{"data')


def huge(request):
    request.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 99000000000\r\n\r\n")


def not_http(request):
    request.wfile.write(b"SSH-2.0-OpenSSH\r\n")


FAULTS = {
    "silent": (silent, "timed out"),
    "dripping": (dripping, "timed out"),
    "hangs up": (lambda _: None, "closed the connection"),
    "cut off": (cut_off, "closed the connection"),
    "not HTTP": (not_http, "is not HTTP"),
    "huge": (huge, "larger than the limit"),
    "401": (lambda _: (401, {"error": "Unauthorized"}), "401: it refuses the token"),
    "500": (lambda _: (500, {"error": {"message": f"no\n\x1b[2J {TOKEN}"}}), "answered 500: no"),
    "404": (lambda _: (404, "<html>"), "is not a"),
    "a web page": (lambda _: (200, "<html>Welcome</html>"), "is not a"),
    "other JSON": (lambda _: (200, {"data": [1], "status": "ok"}), "is not a"),
    "loop": (lambda request: (307, "", {"Location": request.path}), "redirects more than"),
    "to a file": (lambda _: (302, "", {"Location": "file:///nothing"}), "was not followed"),
}


@pytest.mark.parametrize("flag", SOURCES)
@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_ends_in_one_message(fault, flag, monkeypatch):
    answer, words = FAULTS[fault]
    monkeypatch.setenv(endpoint.TIMEOUT_VARIABLE, "100ms" if words == "timed out" else "20s")
    monkeypatch.setenv(SOURCES[flag], TOKEN)
    with listening(answer) as server:
        ran = autotune("workload", flag, server.url)
    assert (ran.code, ran.stdout, len(ran.stderr.splitlines())) == (2, "", 1)
    assert words in ran.stderr and server.url in ran.stderr
    assert TOKEN not in ran.stderr and "\x1b" not in ran.stderr
    assert {token for _, token in server.seen} == {f"Bearer {TOKEN}"}


@pytest.mark.parametrize("flag", SOURCES)
def test_a_server_that_is_gone_or_wants_a_token(flag, monkeypatch):
    monkeypatch.delenv(SOURCES[flag], raising=False)
    with listening(lambda _: (401, "")) as server:
        assert f"as {SOURCES[flag]}" in autotune("workload", flag, server.url).stderr
    assert f"Cannot reach {server.url}" in autotune("workload", flag, server.url).stderr


def test_another_openai_server_is_not_vllm():
    with vllm("", {"data": [{"id": "m", "owned_by": "sglang", "max_model_len": 9}]}) as server:
        assert "is not a vLLM server" in autotune("buckets", "--server", server.url).stderr


def test_a_token_follows_a_redirect_only_within_its_server(monkeypatch):
    monkeypatch.setenv("VLLM_API_KEY", TOKEN)
    with listening(lambda _: (200, "other")) as other:
        moves = {"/metrics": "/metrics/", "/away": f"{other.url}/"}

        def answer(request):
            return (307, "", {"Location": moves[request.path]}) if request.path in moves else (200, "own")

        with listening(answer) as server:
            assert Endpoint(server.url, VLLM).get("/metrics") == "own"
            with pytest.raises(InputError, match="was not followed"):
                Endpoint(server.url, VLLM).get("/away")
    assert server.seen[1] == ("/metrics/", f"Bearer {TOKEN}") and not other.seen


def test_the_size_limit_holds_for_the_unpacked_answer(monkeypatch):
    monkeypatch.setattr(endpoint, "MAX_ANSWER_BYTES", 1000)

    def answer(request):
        return (
            200,
            gzip.compress(json.dumps({"a": "x" * int(request.path[1:])}).encode()),
            {"Content-Encoding": "gzip"},
        )

    with listening(answer) as server:
        assert Endpoint(server.url, VLLM).get_json("/3") == {"a": "xxx"}
        with pytest.raises(endpoint.AnswerTooLargeError):
            Endpoint(server.url, VLLM).get("/5000")


@pytest.mark.parametrize("ending", ["", "/", "/v1", "/v1/", "/v1/models", "/metrics", "/v1/chat/completions"])
def test_an_address_is_taken_as_people_paste_it(ending):
    assert Endpoint(f"127.0.0.1:8000/llm{ending}", VLLM).url == "http://127.0.0.1:8000/llm"


@pytest.mark.parametrize(
    "address",
    ["", "file:///x", "http://", "127.0.0.1:port", "a b", "me:hunter2@127.0.0.1", "127.0.0.1/?k=hunter2"],
)
def test_a_bad_address_is_refused_before_any_request(address):
    with pytest.raises(InputError) as raised:
        Endpoint(address, VLLM)
    assert "hunter2" not in str(raised.value)
