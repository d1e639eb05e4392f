#!/bin/sh
# Gets the two programs that tests need and conda-forge lacks, from Debian's packages. $1 is a folder on the
# tests' PATH. A program that cannot be had is only reported here, and its tests then fail.
set -u
bin=$1
PATH=$bin:$PATH

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo -n "$@"; fi
}

install_chromium() {
    as_root apt-get -qq update &&
        as_root env DEBIAN_FRONTEND=noninteractive apt-get -qq install --no-install-recommends chromium >/dev/null
}

# The package is unpacked and not installed, because installing it would start a Prometheus server.
unpack_promtool() (
    target=$(cd "$bin" && pwd) && work=$(mktemp -d) && cd "$work" && mkdir -p lists/partial || exit
    trap 'rm -rf "$work"' EXIT
    apt="apt-get -qq -o Dir::State::Lists=$work/lists -o Dir::Cache=$work -o APT::Sandbox::User=$(id -un)"
    $apt update && { $apt download promtool 2>/dev/null || $apt download prometheus; } &&
        dpkg-deb --extract ./*.deb files && cp files/usr/bin/promtool "$target/"
)

command -v chromium >/dev/null ||
    command -v chromium-browser >/dev/null || command -v google-chrome >/dev/null || install_chromium ||
    echo "Chromium could not be installed. Install it, or the dashboard's tests will fail." >&2
command -v promtool >/dev/null || unpack_promtool ||
    echo "promtool could not be fetched. Install it, or the test of the alerts will fail." >&2
