import select
import socket
import threading
from contextlib import suppress


class Proxy:
    """A loopback port in front of the test database's socket, which can stop passing bytes on."""

    def __init__(self, database):
        self.socket_path = "{HOST}/.s.PGSQL.{PORT}".format(**database)
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.port = self.listener.getsockname()[1]
        self.url = f"postgresql://{database['USER']}@127.0.0.1:{self.port}/{database['NAME']}"
        self.swallowing = False
        self._closing = False
        self._partners = {}
        self._thread = threading.Thread(target=self._relay)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._closing = True
        self._thread.join()
        for end in [self.listener, *self._partners]:
            end.close()

    def _relay(self):
        while not self._closing:
            for end in select.select([self.listener, *self._partners], [], [], 0.02)[0]:
                if end is self.listener:
                    self._accept()
                elif end in self._partners:
                    self._pass_on(end)

    def _accept(self):
        client, server = self.listener.accept()[0], socket.socket(socket.AF_UNIX)
        server.connect(self.socket_path)
        self._partners |= {client: server, server: client}

    def _pass_on(self, end):
        with suppress(ConnectionError):
            if data := end.recv(65536):
                if not self.swallowing:
                    self._partners[end].sendall(data)
                return
        partner = self._partners.pop(end)
        del self._partners[partner]
        end.close()
        partner.close()


def unused_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]
