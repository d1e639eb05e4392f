"""A service that is asked to stop while it starts does so, also as a container's first process."""

import os
import signal
import socket
import subprocess
import sys


def start(*arguments, **environment):
    return subprocess.Popen(
        [sys.executable, "-m", "phalanx", "run", "intake", *arguments],
        env=os.environ | environment,
        stdout=-1,
        stderr=-2,
    )


def test_before_it_has_read_its_config(tmp_path):
    os.mkfifo(config := tmp_path / "config.yaml")
    with start("--config", config) as service:
        # Closing it ends a read that began between the signal and Python's handler.
        with config.open("w"):
            service.send_signal(signal.SIGTERM)

        assert service.wait(60) == 0


def test_while_a_server_keeps_it_waiting():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        service = start(PHALANX_POSTGRES__URL=f"postgresql://127.0.0.1:{silent.getsockname()[1]}/db")
        with silent.accept()[0]:
            service.send_signal(signal.SIGTERM)

            output = service.communicate(timeout=60)[0]
    assert (service.returncode, b"retrying" in output, b"cut off" in output) == (0, False, False)
