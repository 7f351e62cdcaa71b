"""A local stand-in for an OpenAI-compatible server."""

import json
import re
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


def token_completion(model, tokenizer, request, kind, top=None):
    """What vLLM or llama.cpp sends for token ids: greedy tokens, and the likeliest before them."""
    import torch

    lines = [re.findall(r"<\[(\d+)\]>", line) for line in request["grammar"].split("|")]
    choices, tokens, tops = [list(map(int, line)) for line in lines], [], []
    while len(tokens) < request["max_tokens"] and (kind == "vllm" or tokens not in choices):
        allowed = [one[len(tokens)] for one in choices if one[:-1][: len(tokens)] == tokens]
        with torch.no_grad():
            logits = model(torch.tensor([request["prompt"] + tokens])).logits[0, -1]
        logprobs = logits.log_softmax(0).tolist()
        allowed = request["allowed_token_ids"] if kind == "vllm" else allowed
        tokens.append(max(allowed, key=logprobs.__getitem__))
        listed = logits.argsort(descending=True)[: request["logprobs"] if top is None else top]
        tops.append({token: logprobs[token] for token in listed.tolist()})
    if kind == "vllm":
        logprobs = {
            "tokens": [f"token_id:{token}" for token in tokens],
            "top_logprobs": [{f"token_id:{n}": p for n, p in step.items()} for step in tops],
        }
    else:
        steps = [[{"id": n, "logprob": p} for n, p in step.items()] for step in tops]
        content = zip(tokens, steps, strict=True)
        logprobs = {"content": [{"id": token, "top_logprobs": step} for token, step in content]}
    return 200, json.dumps({"choices": [{"text": tokenizer.decode(tokens), "logprobs": logprobs}]})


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
        self.pages = {}
        self.requests, self.keys = [], set()
        self.busy = self.busiest = 0
        self.lock = threading.Lock()

    @property
    def questions(self):
        return [request["messages"][1]["content"] for request in self.requests]

    def handle_error(self, request, client_address):
        """Tests kill their clients in mid-call."""


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        page = self.server.pages.get(self.path)
        self.send_response(200 if page else 404)
        self.end_headers()
        self.wfile.write(json.dumps(page).encode())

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
