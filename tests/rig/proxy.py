"""A loopback proxy that delays, cuts or stalls connections on request."""

import socket
import threading
import time
from contextlib import suppress


class Proxy:
    def __init__(self, upstream, delay=0):
        """`upstream` is a Unix socket's path, or a port on loopback.

        Data takes at least `delay` seconds to cross in each direction, as on a real network.
        It can be changed while connections are open.
        """
        self.upstream, self.delay = upstream, delay
        self.listener = socket.create_server(("127.0.0.1", 0), backlog=128)
        self.port = self.listener.getsockname()[1]
        self.links = set()
        self.refusing = self.stalled = False
        self.trap = None
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        """Break every connection; new ones work."""
        for link in list(self.links):
            link.close()

    def refuse(self):
        self.refusing = True
        self.cut()

    def stall(self):
        """Swallow every packet. A connection that has lost one stays silent for ever."""
        self.stalled = True

    def restore(self):
        self.refusing = self.stalled = False

    def on(self, *markers, then):
        """Once a connection has sent these in turn: `cut` it, `lose_reply`, or `swallow` the rest.

        The returned event is set when that has happened.
        """
        self.trap = Trap(markers, then)
        return self.trap.sprung

    def close(self):
        self.refuse()
        with suppress(OSError):
            self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self.listener.accept()
                try:
                    self.links.add(Link(self, client, self._connect()))
                except OSError:
                    client.close()

    def _connect(self):
        if self.refusing:
            raise ConnectionRefusedError
        if isinstance(self.upstream, int):
            return socket.create_connection(("127.0.0.1", self.upstream))
        server = socket.socket(socket.AF_UNIX)
        try:
            server.connect(self.upstream)
        except OSError:
            server.close()
            raise
        return server


class Trap:
    def __init__(self, markers, action):
        self.markers, self.action = markers, action
        self.progress = {}
        self.sprung = threading.Event()

    def action_for(self, link, data):
        seen = self.progress.get(link, 0)
        if self.sprung.is_set() or self.markers[seen] not in data:
            return None
        self.progress[link] = seen + 1
        if seen + 1 < len(self.markers):
            return None
        self.sprung.set()
        return self.action


class Link:
    def __init__(self, proxy, client, server):
        self.proxy, self.client, self.server = proxy, client, server
        self.silent = self.losing_reply = False
        for end in (client, server):
            if end.family != socket.AF_UNIX:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for source, sink in ((client, server), (server, client)):
            threading.Thread(target=self._pump, args=(source, sink), daemon=True).start()

    def _pump(self, source, sink):
        with suppress(OSError):
            while (data := source.recv(1 << 20)) and self._lets_through(source, data):
                if self.proxy.delay:
                    time.sleep(self.proxy.delay)
                if not self.silent:
                    sink.sendall(data)
        if not self.silent:  # A silent link does not pass on a hang-up either.
            self.close()

    def _lets_through(self, source, data):
        if source is self.server:
            self.silent |= self.proxy.stalled
            return not self.losing_reply
        action = self.proxy.trap and self.proxy.trap.action_for(self, data)
        self.silent |= self.proxy.stalled or action == "swallow"
        self.losing_reply |= action == "lose_reply"
        return action != "cut"

    def close(self):
        self.proxy.links.discard(self)
        for end in (self.client, self.server):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
            end.close()
