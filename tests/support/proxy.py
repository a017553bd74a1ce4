"""A loopback proxy in front of the test database, which can lose an answer or go down."""

import select
import socket
import threading
from contextlib import contextmanager, suppress

from django.db import connection

_PORTS = {"postgresql": 5432, "mysql": 3306}


class Proxy:
    def __init__(self):
        given = connection.settings_dict
        self._upstream = (given["HOST"], int(given["PORT"] or _PORTS[connection.vendor]))
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self.is_down = False
        self.hold_commit_after = None
        """Bytes. The next COMMIT on a connection that has sent them is kept back."""
        self.let_commit_go = threading.Event()
        self.commit_has_landed = threading.Event()
        threading.Thread(target=self._accept, daemon=True).start()

    def database(self, **options):
        """Settings that lead through the proxy, in the clear."""
        clear = {"sslmode": "disable"} if connection.vendor == "postgresql" else {"ssl_disabled": 1}
        given = {key: value for key, value in connection.settings_dict.items() if key != "TEST"}
        return given | {"PORT": self.port, "OPTIONS": given["OPTIONS"] | clear | options}

    def close(self):
        self.is_down = True
        self.let_commit_go.set()
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                client = self._listener.accept()[0]
                threading.Thread(target=self._carry, args=(client,), daemon=True).start()

    def _carry(self, client):
        armed = False
        with suppress(OSError), client, socket.create_connection(self._upstream) as server:
            while not self.is_down:
                for source in select.select([client, server], [], [], 0.05)[0]:
                    if not (data := source.recv(1 << 16)):
                        return
                    if source is client and (trigger := self.hold_commit_after):
                        armed |= trigger in data
                        if armed and b"COMMIT" in data:
                            self.hold_commit_after = None
                            self._commit_late(client, server, data)
                            return
                    (server if source is client else client).sendall(data)

    def _commit_late(self, client, server, commit):
        client.shutdown(socket.SHUT_RDWR)
        self.let_commit_go.wait(60)
        server.sendall(commit)
        server.recv(1 << 16)
        self.commit_has_landed.set()


@contextmanager
def database_proxy():
    proxy = Proxy()
    try:
        yield proxy
    finally:
        proxy.close()
