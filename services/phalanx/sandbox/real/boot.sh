#!/bin/sh
# Boots one node, in three steps that each enter further namespaces. It runs in the node's folder.
set -eu

hub() {
    nsenter --target "$HUB_PID" --net "$@"
}

case ${1:-network} in
network)
    while read -r _ group; do echo $$ >"$group/cgroup.procs"; done <cgroups
    hub ip link delete "$NODE" 2>/dev/null || true
    ip link add eth0 type veth peer name "$NODE" netns "$HUB_PID"
    hub ip link set "$NODE" master hub up
    hub ip route replace "$POD_SUBNET" via "$ADDRESS"
    hub ip neighbour flush to "$ADDRESS"
    ip link set lo up
    ip address add "$ADDRESS/24" dev eth0
    ip link set eth0 up
    ip route add default via "$BRIDGE"
    exec unshare --mount --pid --uts --ipc --cgroup --fork --kill-child --mount-proc sh "$0" files
    ;;
files)
    echo "$NODE" >/proc/sys/kernel/hostname
    # The kubelet insists on these machine-wide settings, so it is shown files that have them.
    for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
        kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
        file=sysctl/${setting%=*}
        mkdir -p "${file%/*}" && echo "${setting#*=}" >"$file"
        mount --bind "$file" "/proc/sys/${setting%=*}"
    done
    umount --lazy /sys
    mount -t sysfs sysfs /sys
    mount -t tmpfs cgroup /sys/fs/cgroup
    while read -r controllers _; do
        if [ "$controllers" = - ]; then
            mount -t cgroup2 cgroup /sys/fs/cgroup
            mkdir /sys/fs/cgroup/init && echo $$ >/sys/fs/cgroup/init/cgroup.procs
        else
            place=/sys/fs/cgroup/${controllers#name=}
            case $controllers in name=*) controllers=none,$controllers ;; esac
            mkdir "$place" && mount -t cgroup -o "$controllers" cgroup "$place"
        fi
    done <cgroups
    mkdir -p lib log
    mount --bind resolv.conf /etc/resolv.conf
    mount -t tmpfs run /run
    mount --bind log /var/log
    mount --bind lib /var/lib
    mount --make-rshared /
    exec catatonit -- sh "$0" programs
    ;;
programs)
    containerd --config containerd.toml &
    until [ -S /run/containerd/containerd.sock ]; do kill -0 $! && sleep 0.1 || exit; done
    exec "$KUBELET" --config kubelet.json --kubeconfig "$KUBECONFIG" --node-ip "$ADDRESS" --node-labels "$LABELS"
    ;;
esac
