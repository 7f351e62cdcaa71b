"""A local stand-in for an OpenAI-compatible server."""

import json
import threading
import time
import zlib
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def valid_answer(request):
    """Values from the request's own schema, which depend only on the first user message."""
    choices = request["response_format"]["json_schema"]["schema"]["properties"]
    question = request["messages"][1]["content"]
    return {
        key: field["enum"][zlib.crc32(f"{key}{question}".encode()) % len(field["enum"])]
        for key, field in choices.items()
    }


def completion(content, finish_reason="stop", refusal=None):
    message = {"role": "assistant", "content": content, "refusal": refusal}
    choice = {"index": 0, "message": message, "finish_reason": finish_reason}
    body = {"id": "1", "object": "chat.completion", "created": 0, "model": "m", "choices": [choice]}
    return 200, json.dumps(body)


def failure(status, message="no", code=None):
    return status, json.dumps({"error": {"message": message, "code": code}})


class ChatServer(ThreadingHTTPServer):
    """`script(number, request)` may give a (status, body) to send in place of a valid answer."""

    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.script = lambda number, request: None
        self.retry_after = "0"
        self.delay = 0
        self.requests, self.keys = [], set()
        self.busy = self.busiest = 0
        self.lock = threading.Lock()

    @property
    def questions(self):
        return [request["messages"][1]["content"] for request in self.requests]

    def handle_error(self, request, client_address):
        """Tests kill their clients in mid-call."""


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server = self.server
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        with server.lock:
            number = len(server.requests)
            server.requests.append(request)
            server.keys.add(self.headers["Authorization"])
            server.busy += 1
            server.busiest = max(server.busiest, server.busy)
        time.sleep(server.delay)
        status, body = server.script(number, request) or completion(
            json.dumps(valid_answer(request))
        )
        with server.lock:
            server.busy -= 1
        if status is None:
            return
        self.send_response(status)
        self.send_header("Content-Type", "application/json" if body[:1] == "{" else "text/html")
        self.send_header("Retry-After", server.retry_after)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *arguments):
        pass


@contextmanager
def chat_server():
    with ChatServer() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
