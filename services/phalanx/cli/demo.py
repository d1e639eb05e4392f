"""`phalanx demo`."""

import shutil
import tempfile

from phalanx.bundled import bundled
from phalanx.cli.sandbox import using_sandbox
from phalanx.sandbox.errors import SandboxError


def demo() -> None:
    """Run example jobs in a throwaway sandbox, and show them in the SQL views."""
    with using_sandbox():
        from phalanx.sandbox.demo import play
        from phalanx.sandbox.sandbox import running

        examples, folder = bundled("examples"), tempfile.mkdtemp(prefix="phalanx-demo-")
        print("Starting Kafka, Postgres, Redis, Kubernetes with simulated nodes, and Phalanx", flush=True)
        try:
            with running(folder, cluster=examples / "demo-cluster.yaml") as sandbox:
                play(sandbox, examples / "demo.yaml")
        except SandboxError as error:
            raise SandboxError(f"{error}\nThe logs are in {folder}/logs") from error
        except KeyboardInterrupt:
            shutil.rmtree(folder, ignore_errors=True)
            raise
        shutil.rmtree(folder)
    print("\nEverything has stopped. For a sandbox to try your own jobs in: phalanx sandbox up")
