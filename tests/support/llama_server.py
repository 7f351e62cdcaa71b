"""A real llama.cpp server on this machine, for a model in Transformers' format.

`LLAMA_CPP` names a checkout of llama.cpp that has been built in `build/`. Its converter is run by
`LLAMA_CPP_PYTHON`, a Python with the converter's requirements, or else by this one.
"""

import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def convert(model, gguf, precision):
    python = os.environ.get("LLAMA_CPP_PYTHON", sys.executable)
    script = Path(os.environ["LLAMA_CPP"], "convert_hf_to_gguf.py")
    command = [python, script, model, "--outfile", gguf, "--outtype", precision]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-2_000:]
    return gguf


@contextmanager
def llama_server(gguf, *options):
    """Gives the server's address and its process."""
    port, program = free_port(), Path(os.environ["LLAMA_CPP"], "build", "bin", "llama-server")
    command = [program, "--model", gguf, "--host", "127.0.0.1", "--port", port, *options]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(list(map(str, command)), **quiet) as process:
        try:
            while not _is_ready(port):
                assert process.poll() is None, "llama-server stopped at its start"
                time.sleep(0.2)
            yield f"http://127.0.0.1:{port}/v1", process
        finally:
            process.terminate()


def _is_ready(port):
    with suppress(httpx.TransportError):
        return httpx.get(f"http://127.0.0.1:{port}/health").is_success
    return False
