"""Builds images for the real nodes with buildah, on a base made of Debian's packages, with no registry."""

import shutil
import ssl
import subprocess
from pathlib import Path

from phalanx.sandbox.downloads import cache_folder, once
from phalanx.sandbox.real.images import publish_layout

BASE = "python:3.11-slim"
"""Debian 12 with its own Python 3.11 stands in for the image of that name."""
_PACKAGES = "python3,python3-venv,python-is-python3,ca-certificates,libstdc++6"


class Builder:
    def __init__(self, sandbox, folder):
        assert shutil.which("buildah") and shutil.which("mmdebstrap"), "apt-get install buildah mmdebstrap"
        self._sandbox, self._folder = sandbox, folder
        container = self._buildah("from", "scratch")
        self._buildah("add", container, once(cache_folder() / "base-image", _make_base) / "root.tar", "/")
        self._buildah("config", "--env", "PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", container)
        self._buildah("commit", container, f"docker.io/library/{BASE}")

    def build(self, image, context):
        """pip trusts what this machine does, such as a company's proxy."""
        trust = (
            f"{Path(ssl.get_default_verify_paths().cafile).resolve()}:/etc/ssl/certs/ca-certificates.crt:ro"
        )
        self._buildah(
            "build", "--isolation=chroot", "--pull-never", "--volume", trust, "--tag", image, context
        )

    def extend(self, image, *steps):
        """Builds and publishes the base with these further lines of a Dockerfile."""
        (context := self._folder / image).mkdir()
        (context / "Dockerfile").write_text("\n".join([f"FROM {BASE}", *steps]))
        self.build(image, context)
        self.publish(image)

    def publish(self, image):
        layout = self._folder / "layout"
        self._buildah("push", image, f"oci:{layout}")
        publish_layout(self._sandbox.folder, image, layout)
        shutil.rmtree(layout)

    def _buildah(self, *arguments):
        store = ("--root", self._folder / "store", "--runroot", self._folder / "run", "--storage-driver=vfs")
        done = subprocess.run(["buildah", *store, *arguments], capture_output=True, text=True, check=False)
        assert not done.returncode, done.stdout[-2000:] + done.stderr[-2000:]
        return done.stdout.strip()


def _make_base(folder):
    command = ["mmdebstrap", "--quiet", "--variant=minbase", f"--include={_PACKAGES}", "bookworm"]
    subprocess.run([*command, folder / "root.tar"], check=True)
