"""Drives libcurl's transfers from the event loop, in rounds.

pycurl's `AsyncCurlMulti` gives the loop a reader, a timer and three callbacks for each transfer,
which costs more than the transfer. Here the loop has one reader for all of them.
"""

import asyncio
import select

import pycurl


class EpollMulti:
    def __init__(self) -> None:
        self._loop, self._sockets = asyncio.get_running_loop(), select.epoll()
        self._multi = pycurl.CurlMulti()
        self._multi.setopt(pycurl.M_SOCKETFUNCTION, _Watcher(self._sockets).watch)
        self.setopt = self._multi.setopt
        self._transfers: dict[pycurl.Curl, asyncio.Future[None]] = {}
        self._next_round: asyncio.Handle | None = None
        self._has_new = self._is_reading = False

    async def perform(self, curl: pycurl.Curl) -> None:
        """Raises `pycurl.error`. Cancelling it ends the transfer."""
        self._multi.add_handle(curl)
        ended = self._transfers[curl] = self._loop.create_future()
        if not self._has_new:
            self._has_new = True
            self._loop.call_soon(self._do_round)
        try:
            await ended
        finally:
            del self._transfers[curl]
            self._multi.remove_handle(curl)
            if ended.cancelled() or not self._transfers:  # Another may wait for its connection.
                self._plan_round()

    def _do_round(self) -> None:
        multi, self._has_new = self._multi, False
        for descriptor, _ in self._sockets.poll(0):
            multi.socket_action(descriptor, 0)  # libcurl finds out what the socket is ready for.
        multi.socket_action(pycurl.SOCKET_TIMEOUT, 0)
        _, succeeded, failed = multi.info_read()
        for curl in succeeded:
            if not (ended := self._transfers[curl]).cancelled():
                ended.set_result(None)
        for curl, code, words in failed:
            if not (ended := self._transfers[curl]).cancelled():
                ended.set_exception(pycurl.error(code, words))
        self._plan_round()

    def _plan_round(self) -> None:
        """With nothing to wait for, the loop lets go of this, so that it can be collected."""
        if self._next_round:
            self._next_round.cancel()
        wait = self._multi.timeout()
        self._next_round = self._loop.call_later(wait / 1000, self._do_round) if wait >= 0 else None
        if self._is_reading != (is_needed := bool(self._transfers) or wait >= 0):
            self._is_reading = is_needed
            if is_needed:
                self._loop.add_reader(self._sockets, self._do_round)
            else:
                self._loop.remove_reader(self._sockets)


class _Watcher:
    def __init__(self, sockets: "select.epoll") -> None:
        self._sockets, self._watched = sockets, set[int]()
        self._events = {
            pycurl.POLL_IN: select.EPOLLIN,
            pycurl.POLL_OUT: select.EPOLLOUT,
            pycurl.POLL_INOUT: select.EPOLLIN | select.EPOLLOUT,
        }

    def watch(self, wanted: int, descriptor: int, *_: object) -> None:
        if descriptor in self._watched:
            self._watched.remove(descriptor)
            try:  # noqa: SIM105 (`suppress` takes longer than the system call)
                self._sockets.unregister(descriptor)
            except OSError:  # libcurl may have closed it already.
                pass
        if events := self._events.get(wanted):
            self._sockets.register(descriptor, events)
            self._watched.add(descriptor)


Multi = EpollMulti if hasattr(select, "epoll") else pycurl.AsyncCurlMulti
