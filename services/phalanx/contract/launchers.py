"""MPI and Ray: the lead waits for its peers and then runs the job's command, and the peers run a daemon."""

from base64 import b64encode

from phalanx.contract.fields import Object
from phalanx.contract.frameworks import MPI, RAY
from phalanx.contract.launch import Launch
from phalanx.model.jobs.gangs import Role
from phalanx.model.pods.resources import CPU, GPU

_MPI = "/etc/phalanx/mpi"
_SSH = f"-F {_MPI}/ssh_config"
_KEY = "/tmp/phalanx-mpi-key"
_RAY_PORT = 6379
_SSH_CONFIG = f"""\
Port 2222
IdentityFile {_KEY}
HostKeyAlias peer
GlobalKnownHostsFile {_MPI}/known_hosts
UserKnownHostsFile /dev/null
BatchMode yes
ConnectTimeout 10
"""
# A session of sshd's starts with none of the container's variables, so the daemon's command saves them.
_SSHD_CONFIG = f"""\
Port 2222
HostKey {_KEY}
AuthorizedKeysFile {_MPI}/authorized_keys
AuthenticationMethods publickey
StrictModes no
PidFile none
MaxStartups 1000
ForceCommand . /tmp/phalanx-mpi-env; eval "$SSH_ORIGINAL_COMMAND"
"""
# ssh refuses a key that others can read, and only the image knows which user must read the mounted one.
_PREPARE_SSH = f"""\
set -e; trap 'exit 143' TERM
if ! command -v ssh >/dev/null || ! [ -x /usr/sbin/sshd ]; then
  echo "the framework mpi needs ssh and sshd in the image" | tee /dev/termination-log >&2; exit 127
fi
(umask 077; cat {_MPI}/key >{_KEY})
"""
# All pods get SIGTERM at once. A daemon stays while the lead uses it, so that the program can still save.
_SSHD = f"""{_PREPARE_SSH}\
(umask 077; export -p >/tmp/phalanx-mpi-env); mkdir -p /run/sshd 2>/dev/null || true
/usr/sbin/sshd -De -f {_MPI}/sshd_config &
trap 'while grep -qsx "PPid:.$!" /proc/[0-9]*/status; do sleep 1; done; exit 143' TERM
wait $!
"""
_RAY_WORKER = """\
set -e; trap 'exit 143' TERM; ray --version
listens() {{
  python3 -c "import socket; socket.create_connection(('{host}', {port}), 5)" 2>/dev/null
}}
until listens; do sleep 1; done
ray start --address={host}:{port} {sizes} --block &
trap 'while listens; do sleep 1; done; exit 143' TERM
wait $!
"""
_AWAIT_HOSTS = f"""{_PREPARE_SSH}\
while read -r host _; do
  until [ "$host" = localhost ] || cause=$(ssh -n {_SSH} "$host" true 2>&1); do
    [ $((tries += 1)) != 30 ] || echo "still waiting for $host: $cause" >&2
    sleep 1
  done
done <{_MPI}/hostfile
exec "$@"
"""
_AWAIT_RAY_NODES = (
    "import ray, time\nray.init()\nwhile sum(node['Alive'] for node in ray.nodes()) < {}: time.sleep(0.5)"
)


def launched(launch: Launch, role: Role, spec: Object) -> Object:
    """The pod's spec with its first container so."""
    if launch.framework not in (MPI, RAY):
        return spec
    main, *others = spec["containers"]
    is_lead, is_idle = role is _lead(launch), not (main.get("command") or main.get("args"))
    script = (_mpi_script if launch.framework == MPI else _ray_script)(launch, role)
    if script and (is_lead or is_idle):
        main = main | {"command": ["sh", "-c", script, launch.framework, *main.get("command", ())]}
    if secret := mpi_secret_name(launch):
        mount = {"name": "phalanx-mpi", "mountPath": _MPI, "readOnly": True}
        main = main | {"volumeMounts": [*main.get("volumeMounts", ()), mount]}
        volume = {"name": "phalanx-mpi", "secret": {"secretName": secret, "defaultMode": 0o444}}
        spec = spec | {"volumes": [*spec.get("volumes", ()), volume]}
    return spec | {"containers": [main, *others]}


def launcher_variables(launch: Launch) -> dict[str, str]:
    if launch.framework == RAY:
        return {
            "RAY_ADDRESS": f"{launch.address(_lead(launch).name, 0)}:{_RAY_PORT}",
            "RAY_USAGE_STATS_ENABLED": "0",
        }
    variables = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
    # Pods share their node's cores, and each job would bind its ranks to the first of them.
    variables["OMPI_MCA_hwloc_base_binding_policy"] = "none"
    variables["PRTE_MCA_hwloc_default_binding_policy"] = "none"
    if launch.service:
        hostfile = f"{_MPI}/hostfile"
        # Open MPI 4 reads the first three, and 5 the next three.
        variables |= {"OMPI_MCA_orte_default_hostfile": hostfile, "OMPI_MCA_orte_keep_fqdn_hostnames": "true"}
        variables |= {"OMPI_MCA_plm_rsh_args": _SSH, "PRTE_MCA_plm_ssh_args": _SSH}
        variables |= {"PRTE_MCA_prte_default_hostfile": hostfile, "PRTE_MCA_prte_keep_fqdn_hostnames": "true"}
        variables["PHALANX_HOSTFILE"] = hostfile
    return variables


def mpi_secret_name(launch: Launch) -> str | None:
    return f"{launch.service}-mpi-{launch.attempt}" if launch.framework == MPI and launch.service else None


def render_mpi_secret(launch: Launch, service_uid: str) -> Object:
    """It has a new key each time. Kubernetes removes it with the job's Service."""
    from cryptography.hazmat.primitives import serialization as form
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

    key = Ed25519PrivateKey.generate()
    public = key.public_key().public_bytes(form.Encoding.OpenSSH, form.PublicFormat.OpenSSH).decode()
    files = {
        "key": key.private_bytes(form.Encoding.PEM, form.PrivateFormat.OpenSSH, form.NoEncryption()).decode(),
        "authorized_keys": f"{public}\n",
        "known_hosts": f"peer {public}\n",
        "hostfile": _hostfile(launch),
        "ssh_config": _SSH_CONFIG,
        "sshd_config": _SSHD_CONFIG,
    }
    owner = {"apiVersion": "v1", "kind": "Service", "name": launch.service, "uid": service_uid}
    return {
        "metadata": {"name": mpi_secret_name(launch), "ownerReferences": [owner]},
        "immutable": True,
        "data": {name: b64encode(text.encode()).decode() for name, text in files.items()},
    }


def _lead(launch: Launch) -> Role:
    return next(role for role in launch.gang.roles if not role.auxiliary)


def _hostfile(launch: Launch) -> str:
    """The launcher runs ranks too if it asks for the same as a worker."""
    lead, workers = _lead(launch), [role for role in launch.gang.roles if role.auxiliary]
    is_alike = not workers or any(role.shape.requests == lead.shape.requests for role in workers)
    hosts = [("localhost", lead)] * is_alike
    hosts += [(launch.address(role.name, index), role) for role in workers for index in range(role.replicas)]
    return "".join(f"{host} slots={_gpus(role) or _cores(role)}\n" for host, role in hosts)


def _mpi_script(launch: Launch, role: Role) -> str:
    return "" if launch.service is None else _AWAIT_HOSTS if role is _lead(launch) else _SSHD


def _ray_script(launch: Launch, role: Role) -> str:
    sizes = f"--num-cpus={_cores(role)} --num-gpus={_gpus(role)}"
    if role is not _lead(launch):
        return _RAY_WORKER.format(host=launch.address(_lead(launch).name, 0), port=_RAY_PORT, sizes=sizes)
    awaiting = _AWAIT_RAY_NODES.format(launch.gang.min_available)
    return f'set -e; ray start --head --port={_RAY_PORT} {sizes}; python3 -c "{awaiting}"; exec "$@"'


def _gpus(role: Role) -> int:
    return -int(-dict(role.shape.requests).get(GPU, 0) // 1)


def _cores(role: Role) -> int:
    return max(1, int(dict(role.shape.requests).get(CPU, 0)) // 1000)
