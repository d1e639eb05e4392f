"""Two API servers on the sandbox's etcd, behind HAProxy, which takes the port of the sandbox's own."""

import ssl

from phalanx.sandbox import control_plane, probes
from phalanx.sandbox.planes import planes
from phalanx.sandbox.processes import spawn
from tests.faults.replicated.programs import haproxy
from tests.faults.replicated.servers import Replica, Replicated

_BALANCER = """
global
  maxconn 2000
  nbthread 1
defaults
  mode tcp
  timeout connect 2s
  timeout client 1h
  timeout server 1h
  retries 2
  option redispatch 1
listen etcd
  bind {runner}:{etcd}
  server etcd 127.0.0.1:{etcd}
listen apiservers
  bind 127.0.0.1:{port}
  balance roundrobin
  option httpchk GET /readyz
  timeout check 5s
  default-server check check-ssl verify none inter 1s fall 3 rise 1 on-marked-down shutdown-sessions
  default-server tcp-ut 2s
  server one {addresses[0]}
  server two {addresses[1]}
"""


class ApiServers(Replicated):
    server, count = "apiserver", 2

    async def set_up(self):
        folder = self._sandbox.folder
        self._etcd = {"runner": self._network.runner.address, "etcd": self._sandbox.port("etcd")}
        self._tls = ssl.create_default_context(cafile=folder.keys / "ca.crt")
        for replica in self.replicas:
            replica.folder.keys = folder.keys
        config = folder.data / "haproxy.cfg"
        config.write_text(_BALANCER.format(port=self.port, addresses=self.addresses, **self._etcd))
        spawn(folder, "haproxy", haproxy("-db", "-f", config))
        await self.restore()

    async def start(self, replica):
        flags = {"etcd-servers": "http://{runner}:{etcd}".format(**self._etcd), "bind-address": "0.0.0.0"}
        (plane,) = planes(replica.folder, self.memory)
        await control_plane.start_apiserver(plane, self.memory, flags)

    async def is_in_step(self):
        return await probes.http_ok(self.port, "/readyz", self._tls)

    def faults(self):
        return {
            "one killed": self.ending(self.any_one, Replica.kill),
            "one stopped": self.ending(self.any_one, Replica.stop),
            "one cut off": self.during(self.any_one, self.isolating),
        }
