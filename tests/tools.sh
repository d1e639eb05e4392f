#!/bin/sh
# Gets the programs that tests need and conda-forge lacks, from Debian's packages. $1 is a folder on the
# tests' PATH. A program that cannot be had is only reported here, and its tests then fail.
set -u
bin=$(cd "$1" && pwd) || exit
PATH=$bin:$PATH
work=$(mktemp -d) || exit
trap 'rm -rf "$work"' EXIT
cd "$work" && mkdir -p lists/partial archives/partial || exit

has() {
    command -v "$1" >/dev/null
}

# With lists and downloads of its own, apt needs no root.
own_apt() {
    apt-get -qq -o Dir::State::Lists="$work/lists" -o Dir::Cache="$work" -o Debug::NoLocking=true \
        -o APT::Sandbox::User="$(id -un)" "$@"
}

install_chromium() {
    [ "$(id -u)" = 0 ] && apt-get -qq update &&
        DEBIAN_FRONTEND=noninteractive apt-get -qq install --no-install-recommends chromium >/dev/null
}

unpack_chromium() {
    root=$(dirname "$bin")/chromium
    own_apt update && own_apt install --download-only --no-install-recommends chromium fonts-dejavu-core || return
    for package in archives/*.deb; do
        dpkg-deb --extract "$package" "$root" || return
    done
    [ -x "$root/usr/lib/chromium/chromium" ] || return
    echo "<fontconfig><dir>$root/usr/share/fonts</dir><dir>/usr/share/fonts</dir><cachedir>$root/cache</cachedir></fontconfig>" \
        >"$root/fonts.conf"
    libraries=$(find "$root" -type d \( -name '*-linux-gnu' -o -name pulseaudio \) | paste -s -d :)
    cat >"$bin/chromium" <<WRAPPER
#!/bin/sh
LD_LIBRARY_PATH='${libraries:-$root}' FONTCONFIG_FILE='$root/fonts.conf' exec '$root/usr/lib/chromium/chromium' "\$@"
WRAPPER
    chmod +x "$bin/chromium"
}

# The package is never installed, because that would start a Prometheus server.
unpack_promtool() {
    own_apt update && { own_apt download promtool 2>/dev/null || own_apt download prometheus; } &&
        dpkg-deb --extract ./*.deb files && cp files/usr/bin/promtool "$bin/"
}

# Nor is this one, for the same reason. Of its libraries, two are not on every system.
unpack_pgbouncer() {
    root=$(dirname "$bin")/pgbouncer
    own_apt update && mkdir pooler && cd pooler || return
    own_apt download pgbouncer $(apt-cache -o Dir::State::Lists="$work/lists" -o Dir::Cache="$work" depends pgbouncer |
        grep -o 'lib\(c-\?ares\|event\).*') || return
    for package in ./*.deb; do
        dpkg-deb --extract "$package" "$root" || return
    done
    cat >"$bin/pgbouncer" <<WRAPPER
#!/bin/sh
LD_LIBRARY_PATH='$(find "$root" -type d -name '*-linux-gnu' | paste -s -d :)' exec '$root/usr/sbin/pgbouncer' "\$@"
WRAPPER
    chmod +x "$bin/pgbouncer"
}

has chromium || has chromium-browser || has google-chrome || install_chromium || unpack_chromium ||
    echo "Chromium could not be fetched. Install it, or the dashboard's tests will fail." >&2
has promtool || unpack_promtool ||
    echo "promtool could not be fetched. Install it, or the test of the alerts will fail." >&2
has pgbouncer || unpack_pgbouncer ||
    echo "PgBouncer could not be fetched. Install it, or its tests will fail." >&2
