"""The way into a pod without a login: kubectl, under the user's own rights."""

import os
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from phalanx.cli.connecting import config_file
from phalanx.cli.kubeconfig import own_access
from phalanx.model.errors import InvalidInput

if TYPE_CHECKING:
    from phalanx.views.reads import Row


class Kubectl:
    def __init__(self, config: Path | None, kubeconfig: Path | None, context: str | None) -> None:
        """A sandbox has its own."""
        from phalanx.sandbox.folder import Folder

        path = config_file(config)
        program = (path and shutil.which("kubectl", path=Folder(path.parent).bin)) or shutil.which("kubectl")
        if not program:
            raise InvalidInput("kubectl", "is not on your PATH, and without a login this command needs it")
        self._program, self._access_to = program, partial(own_access, config, kubeconfig, context)

    def execute(self, pod: "Row", command: list[str], container: str | None) -> NoReturn:
        os.execv(self._program, self._executing(pod, command, container))

    def forward(self, pod: "Row", ports: list[str]) -> NoReturn:
        os.execv(self._program, self._line("port-forward", pod, "--", pod["name"], *ports))

    def converse(self, pod: "Row", command: list[str]) -> int:
        attach = self._line("attach", pod, "--stdin", "--quiet", pod["name"])
        with subprocess.Popen(attach, stdin=subprocess.PIPE, bufsize=0, start_new_session=True) as lifeline:
            assert lifeline.stdin is not None
            lifeline.stdin.write(b"\n")
            with subprocess.Popen(self._executing(pod, command, None)) as session:
                try:
                    return session.wait()
                finally:
                    # If it were killed, it would leave the terminal raw.
                    session.terminate()

    def _executing(self, pod: "Row", command: list[str], container: str | None) -> list[str]:
        flags = ["--tty"] * (sys.stdin.isatty() and sys.stdout.isatty())
        flags += [f"--container={container}"] * bool(container)
        return self._line("exec", pod, "--stdin", *flags, pod["name"], "--", *command)

    def _line(self, verb: str, pod: "Row", *words: str) -> list[str]:
        access = self._access_to(pod["cluster"])
        chosen = {"kubeconfig": access.kubeconfig, "context": access.context}
        flags = (f"--{flag}={value}" for flag, value in chosen.items() if value)
        return [self._program, *flags, verb, "--namespace", pod["namespace"], *words]
