"""Sharded JAX arrays give the NumPy answer without being gathered."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).with_name("on_devices.py")


@pytest.mark.slow
@pytest.mark.parametrize("processes", [1, 2])
def test_sharded_data_gives_the_numpy_answer(processes):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, SCRIPT.parents[1:3]))}
    arguments = [[]] if processes == 1 else [[str(port), str(number)] for number in range(processes)]
    running = [
        subprocess.Popen(
            [sys.executable, SCRIPT, *extra],
            env=environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        for extra in arguments
    ]
    try:
        outputs = [process.communicate(timeout=240) for process in running]
    finally:
        for process in running:
            process.kill()
    for out, err in outputs:
        assert "agreed" in out, err[-3000:]
