"""Gunicorn, serving on a socket that is already listening."""

import gc
import signal
import socket
from typing import Any

from django.conf import settings
from django.db import connection
from django.urls import get_resolver
from gunicorn.app.base import BaseApplication

from cluster.node.process_tree import die_with_parent

THREADS = 4  # For each worker. Each keeps a connection to the database.
# Longer than the minute for which proxies usually keep an idle connection. If the server closed it
# first, a request that was on its way would get a 502.
PROXY_IDLE_SECONDS = 75


class WebServer(BaseApplication):
    def __init__(self, listener: socket.socket, workers: int) -> None:
        self.options = {
            "bind": f"fd://{listener.detach()}",
            "workers": workers,
            "worker_class": "gthread",
            "threads": THREADS,
            "preload_app": True,
            "graceful_timeout": 5,
            "loglevel": "warning",
            "control_socket_disable": True,
            "post_fork": lambda _, worker: die_with_parent(signal.SIGKILL, worker.ppid),
        }
        if settings.SECURE_PROXY_SSL_HEADER:
            self.options["keepalive"] = PROXY_IDLE_SECONDS
        super().__init__()

    def load_config(self) -> None:
        for name, value in self.options.items():
            self.cfg.set(name, value)

    def load(self) -> Any:
        """Runs before the workers fork, so they share the loaded code but no connection."""
        from scheduler_site.wsgi import application

        get_resolver().url_patterns  # noqa: B018
        connection.close()
        gc.freeze()  # Keeps what is loaded out of full collections, which would delay a page.
        return application
