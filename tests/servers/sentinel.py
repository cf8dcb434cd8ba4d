"""A Redis as a provider runs one: a primary and two replicas under three Sentinels, with no disk and no CONFIG."""

import subprocess
from contextlib import ExitStack, suppress

import redis

from afternote import programs
from afternote.demo.private_redis import PrivateRedis
from tests.runtime.site import until

NAME, PASSWORD, SENTINEL_PASSWORD = "Notes", "of-the-application", "of-the-sentinels"
_CONFIG = [
    "appendonly no",
    "requirepass of-the-provider",
    "masterauth of-the-provider",
    "repl-diskless-sync-delay 0",
    f"user afternote on >{PASSWORD} ~* &* +@all -@admin",
]


class Sentinels(ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder, self.ports = folder, [programs.free_port() for _ in range(3)]
        self.settings = {
            "redis_url": f"redis://afternote:{PASSWORD}@{NAME}/0",
            "redis_sentinels": [f"127.0.0.1:{port}" for port in self.ports],
            "redis_sentinel_password": SENTINEL_PASSWORD,
        }
        self.servers = []

    def __enter__(self):
        for number in range(3):
            follows = [f"replicaof 127.0.0.1 {first.port}" for first in self.servers[:1]]
            server = PrivateRedis(self.folder / f"redis-{number}", [*_CONFIG, *follows])
            server.url = f"redis://afternote:{PASSWORD}@127.0.0.1:{server.port}/0"
            self.callback(server.kill)
            server.start()
            self.servers.append(server)
        until(lambda: redis.Redis.from_url(self.servers[0].url).info()["connected_slaves"] == 2)
        for port in self.ports:
            self._start_sentinel(port)
        until(self._is_watched)
        return self

    def primary(self):
        port = self._state(self.ports[0])["port"]
        return next(server for server in self.servers if server.port == port)

    def _state(self, port):
        with redis.Redis("127.0.0.1", port, password=SENTINEL_PASSWORD, protocol=2) as client:
            return client.sentinel_master(NAME, return_responses=True)

    def _is_watched(self):
        with suppress(redis.ConnectionError):
            states = map(self._state, self.ports)
            return all(state["num-slaves"] == state["num-other-sentinels"] == 2 for state in states)

    def _start_sentinel(self, port):
        config = self.folder / f"sentinel-{port}.conf"
        watch = [f"monitor {{}} 127.0.0.1 {self.servers[0].port} 2", "auth-pass {} of-the-provider"]
        watch += ["down-after-milliseconds {} 1500", "failover-timeout {} 5000"]
        lines = ["bind 127.0.0.1", f"port {port}", f"requirepass {SENTINEL_PASSWORD}"]
        config.write_text("\n".join([*lines, *(f"sentinel {line.format(NAME)}" for line in watch), ""]))
        program = programs.install(programs.REDIS) / "bin" / "redis-server"
        process = subprocess.Popen([program, config, "--sentinel"], cwd=self.folder, stdout=subprocess.DEVNULL)
        self.callback(process.wait)
        self.callback(process.kill)
