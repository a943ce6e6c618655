"""The pool of local worker processes."""

import subprocess
import sys
import time

import psutil

PARENT_SCRIPT = """
import os, time
from cenpois_spatial.pipeline.workers import run_tasks

def report_pid():
    os.write(1, b"%d\\n" % os.getpid())
    time.sleep(60)

list(run_tasks(report_pid, {1: (), 2: ()}, 2))
"""


def has_exited(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_workers_exit_when_their_parent_is_killed():
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, "-c", PARENT_SCRIPT], **pipes) as parent:
        workers = [psutil.Process(int(parent.stdout.readline())) for _ in range(2)]
        parent.kill()
        deadline = time.monotonic() + 20
        while not all(map(has_exited, workers)) and time.monotonic() < deadline:
            time.sleep(0.05)
        assert all(map(has_exited, workers))
