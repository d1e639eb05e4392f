"""What the replicated stack needs beyond the programs of a sandbox, unpacked from Debian's packages."""

from functools import partial

from phalanx.sandbox.downloads import cache_folder, once, program
from phalanx.sandbox.processes import Launch
from phalanx.sandbox.real.programs import unpack
from phalanx.sandbox.starting import download_all

_HAPROXY = ("haproxy", "liblua5.3-0", "libopentracing-c-wrapper0", "libopentracing1")


def download_programs():
    """While there is still a way out."""
    download_all(real_nodes=0)
    haproxy()
    libfaketime()


def haproxy(*arguments):
    root = once(cache_folder() / "haproxy", partial(unpack, _HAPROXY))
    libraries = ":".join(map(str, root.glob("usr/lib/*-linux-gnu")))
    return Launch([root / "usr/sbin/haproxy", *arguments], {"LD_LIBRARY_PATH": libraries})


def libfaketime():
    """It lies beside Postgres, whose user must be able to read it."""
    root = once(program("postgres").parents[2] / "libfaketime", partial(unpack, ["libfaketime"]))
    return next(root.glob("usr/lib/*/faketime/libfaketime.so.1"))
