"""Just enough HTTP/1.1 for the stand-in server. Importing a framework would double its start-up time."""

import asyncio
import contextlib
import json
from http import HTTPStatus


class Refusal(Exception):
    def __init__(self, status, message):
        super().__init__(message)
        self.status = status


class Exchange:
    """One request and its answer."""

    def __init__(self, head, writer):
        request_line, *lines = head.decode("latin-1").strip().split("\r\n")
        self.method, self.path, _ = request_line.split(" ", 2)
        self.headers = {
            name.lower(): value.strip() for name, _, value in (line.partition(":") for line in lines)
        }
        self.writer, self.body, self.status = writer, b"", None

    def json(self):
        try:
            return json.loads(self.body)
        except ValueError as error:
            raise Refusal(400, "JSON decode error") from error

    def answer(self, document=None, status=200):
        body = b"" if document is None else json.dumps(document).encode()
        self._begin(status, f"content-type: application/json\r\ncontent-length: {len(body)}", body)

    def answer_text(self, text, content_type):
        body = text.encode()
        self._begin(200, f"content-type: {content_type}\r\ncontent-length: {len(body)}", body)

    def begin_events(self):
        self._begin(200, "content-type: text/event-stream; charset=utf-8\r\ntransfer-encoding: chunked")

    def event(self, document):
        if self.writer.is_closing():
            raise ConnectionResetError
        data = f"data: {document if isinstance(document, str) else json.dumps(document)}\n\n".encode()
        self.writer.write(b"%x\r\n%s\r\n" % (len(data), data))

    def end_events(self):
        self.event("[DONE]")
        self.writer.write(b"0\r\n\r\n")

    def _begin(self, status, headers, body=b""):
        self.status = HTTPStatus(status)
        self.writer.write(f"HTTP/1.1 {status} {self.status.phrase}\r\n{headers}\r\n\r\n".encode() + body)


async def listen(handle, host, port):
    async def converse(reader, writer):
        gone = (ConnectionError, asyncio.IncompleteReadError, asyncio.CancelledError)
        with contextlib.closing(writer), contextlib.suppress(*gone):
            while True:
                exchange = Exchange(await reader.readuntil(b"\r\n\r\n"), writer)
                exchange.body = await reader.readexactly(int(exchange.headers.get("content-length", 0)))
                await handle(exchange)
                if exchange.headers.get("connection", "").lower() == "close":
                    return

    return await asyncio.start_server(converse, host, port, backlog=2048)
