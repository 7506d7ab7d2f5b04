"""Starts ranks on the loopback interface, as Paddle's launcher would, but leaves the others alone when one ends."""

import os
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack

LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo", "POD_IP": "127.0.0.1"}


def free_endpoints(count):
    with ExitStack() as stack:
        return [
            f"127.0.0.1:{stack.enter_context(socket.create_server(('127.0.0.1', 0))).getsockname()[1]}"
            for _ in range(count)
        ]


def run_ranks(arguments, count=2, timeout=900, **environment):
    """Returns each rank's exit status and output."""
    master, *endpoints = free_endpoints(count + 1)
    shared = {
        "PADDLE_MASTER": master,
        "PADDLE_TRAINERS_NUM": count,
        "PADDLE_TRAINER_ENDPOINTS": ",".join(endpoints),
        "PADDLE_DISTRI_BACKEND": "xccl",
        "FLAGS_selected_opencls": 0,
    }
    with ExitStack() as stack:
        running = []
        for rank, endpoint in enumerate(endpoints):
            own = LOOPBACK | shared | environment | {"PADDLE_TRAINER_ID": rank, "PADDLE_CURRENT_ENDPOINT": endpoint}
            log = stack.enter_context(tempfile.TemporaryFile("w+"))
            variables = os.environ | {name: str(value) for name, value in own.items()}
            process = subprocess.Popen([sys.executable, *arguments], env=variables, stdout=log, stderr=log)
            stack.callback(process.kill)
            running.append((process, log))
        return [(process.wait(timeout), log.seek(0) or log.read()) for process, log in running]
