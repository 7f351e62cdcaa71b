"""A Ray cluster on loopback that can reach nothing else, for tests.

Run as a script, this is the process that holds the nodes.
"""

import os
import secrets
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil

UNSHARE = ["unshare", "--map-root-user", "--net"]
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}


class Nodes:
    """Starts nodes, and commands that can reach them. Nodes see an empty folder at `hidden`."""

    def __init__(self, stack, hidden):
        self.stack = stack
        self.home = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="ray")))
        # Without this file, a starting head asks clouds' metadata services where it is.
        (self.home / "ray_bootstrap_config.yaml").write_text("{}")
        self.environment = os.environ | {
            "HOME": str(self.home),
            "RAY_TMPDIR": str(self.home),
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # or 127.0.0.1 becomes the machine's address
        }
        self.enter, own_disk = [], []
        if _can_isolate():
            script = "ip link set lo up && echo up && exec cat"
            holder = self.start(*UNSHARE, "sh", "-c", script, **PIPES)
            assert holder.stdout.readline() == "up\n"
            self.enter = ["nsenter", "-t", holder.pid, "--user", "--net", "--preserve-credentials"]
            script = 'mount -t tmpfs none "$0" && exec "$@"'
            own_disk = ["unshare", "--mount", "sh", "-c", script, hidden]
        # -P, because this folder's modules must not shadow others on the workers.
        self.host = self.start(*own_disk, sys.executable, "-P", __file__, **PIPES)

    def start(self, *command, **options):
        arguments = list(map(str, [*self.enter, *command]))
        process = psutil.Popen(arguments, env=self.environment, cwd=self.home, **options)
        self.stack.callback(kill, process)
        return process

    def add(self, gpus):
        """A node with one core, as the process of its raylet. The first is the head."""
        print(gpus, file=self.host.stdin, flush=True)
        self.address, self.client_address, raylet = self.host.stdout.readline().split()
        return psutil.Process(int(raylet))


@contextmanager
def ray_nodes(hidden):
    with ExitStack() as stack:
        yield Nodes(stack, hidden)


def is_running(node, task):
    """Whether a worker of the node is in the middle of the named task."""
    with suppress(psutil.Error):
        titles = ["".join(child.cmdline()) for child in node.children(recursive=True)]
        return f"ray::{task}" in titles
    return False


def kill(process):
    """End a process that was started here, and all of its descendants."""
    with suppress(psutil.NoSuchProcess):
        for member in [process, *process.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                member.kill()


def wait_for(condition, seconds=240):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def _can_isolate():
    with suppress(FileNotFoundError):
        trial = [*UNSHARE, "ip", "link", "set", "lo", "up"]
        return subprocess.run(trial, capture_output=True).returncode == 0
    return False


def _hold_nodes():
    from ray.cluster_utils import Cluster

    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    cluster = Cluster()
    for gpus in sys.stdin:
        node = cluster.add_node(
            node_ip_address="127.0.0.1",
            include_dashboard=False,
            num_gpus=int(gpus),
            ray_client_server_port=None if cluster.head_node else port,
        )
        raylet = node.all_processes["raylet"][0].process.pid
        print(cluster.address, f"ray://127.0.0.1:{port}", raylet, flush=True)


if __name__ == "__main__":
    assert Path("~/ray_bootstrap_config.yaml").expanduser().exists(), "Use ray_nodes()."
    _hold_nodes()
