"""The images that real nodes can pull. The gateway serves them in the place of Docker Hub."""

import hashlib
import io
import json
import platform
import shutil
import subprocess
import tarfile
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import quote

from aiohttp import web

from phalanx.sandbox.errors import SandboxError
from phalanx.sandbox.folder import Folder
from phalanx.sandbox.real.programs import debian

PAUSE = "pause"
ARCHITECTURE = {"x86_64": "amd64", "aarch64": "arm64"}.get(platform.machine(), platform.machine())
_OCI = "application/vnd.oci.image"


def publish_own(folder: Folder) -> None:
    busybox = next(debian().glob("**/bin/busybox"))
    applets = subprocess.run([busybox, "--list"], capture_output=True, text=True, check=True).stdout.split()
    links = {f"bin/{name}": "busybox" for name in applets if name != "busybox"}
    _publish(folder, "busybox", ["sh"], {"bin/busybox": busybox}, links)
    _publish(folder, PAUSE, ["/pause", "-P"], {"pause": debian() / "usr/bin/catatonit"}, {})


def publish_layout(folder: Folder, image: str, layout: Path) -> None:
    """`layout` is an OCI folder with one image, as `buildah push IMAGE oci:FOLDER` writes it."""
    try:
        digest = json.loads((layout / "index.json").read_bytes())["manifests"][0]["digest"]
        shutil.copytree(layout / "blobs" / "sha256", _blobs(folder), dirs_exist_ok=True)
    except (OSError, ValueError, LookupError) as error:
        raise SandboxError(f"{layout} is not an OCI image folder: {error}") from None
    _tag(folder, image.removeprefix("docker.io/").removeprefix("library/"), digest)


def registry(folder: Folder) -> web.Application:
    """The part of the distribution API that a pull uses."""

    async def serve(request: web.Request) -> web.StreamResponse:
        name, kind, reference = (request.match_info[key] for key in ("name", "kind", "reference"))
        if (tag := _tag_file(folder, f"{name.removeprefix('library/')}:{reference}")).exists():
            reference = tag.read_text()
        if not (blob := _blobs(folder) / quote(reference.removeprefix("sha256:"), safe="")).is_file():
            raise web.HTTPNotFound
        media_type = f"{_OCI}.manifest.v1+json" if kind == "manifests" else "application/octet-stream"
        return web.FileResponse(
            blob, headers={"Content-Type": media_type, "Docker-Content-Digest": reference}
        )

    application = web.Application()
    application.add_routes([web.get("/v2/{name:.+}/{kind:manifests|blobs}/{reference}", serve)])
    return application


def _publish(
    folder: Folder, image: str, command: list[str], programs: Mapping[str, Path], links: Mapping[str, str]
) -> None:
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as layer:
        scratch = tarfile.TarInfo("tmp")
        scratch.type, scratch.mode = tarfile.DIRTYPE, 0o1777
        layer.addfile(scratch)
        for name, program in programs.items():
            layer.add(program.resolve(), name)
        for name, target in links.items():
            link = tarfile.TarInfo(name)
            link.type, link.linkname = tarfile.SYMTYPE, target
            layer.addfile(link)
    files = _store(folder, "layer.v1.tar", packed.getvalue())
    config = {
        "architecture": ARCHITECTURE,
        "os": "linux",
        "config": {"Cmd": command, "Env": ["PATH=/bin"]},
        "rootfs": {"type": "layers", "diff_ids": [files["digest"]]},
    }
    manifest = {
        "schemaVersion": 2,
        "config": _store(folder, "config.v1+json", json.dumps(config).encode()),
        "layers": [files],
    }
    _tag(folder, image, str(_store(folder, "manifest.v1+json", json.dumps(manifest).encode())["digest"]))


def _store(folder: Folder, kind: str, content: bytes) -> dict[str, object]:
    digest = hashlib.sha256(content).hexdigest()
    _blobs(folder).mkdir(parents=True, exist_ok=True)
    (_blobs(folder) / digest).write_bytes(content)
    return {"mediaType": f"{_OCI}.{kind}", "digest": f"sha256:{digest}", "size": len(content)}


def _tag(folder: Folder, image: str, digest: str) -> None:
    _tag_file(folder, image if ":" in image else f"{image}:latest").write_text(digest)


def _tag_file(folder: Folder, image: str) -> Path:
    return folder.data / "images" / quote(image, safe="")


def _blobs(folder: Folder) -> Path:
    return folder.data / "images" / "blobs"
