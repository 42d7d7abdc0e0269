import socket
from argparse import SUPPRESS
from typing import Any

from django.core.management import BaseCommand, CommandParser

from jobs.exceptions import Refusal
from scheduler_site.web.listening import add_address_arguments, listen, local_url


class Command(BaseCommand):
    help = "Serve the pages."
    waits_for_database = True

    def add_arguments(self, parser: CommandParser) -> None:
        add_address_arguments(parser)
        parser.add_argument("--workers", type=int, default=2, help="Processes. Default: 2")
        parser.add_argument("--fd", type=int, help=SUPPRESS)  # The socket that `up` has opened.

    def handle(self, *, host: str, port: int, workers: int, fd: int | None, **_: Any) -> None:
        from scheduler_site.accounts.first_user import create_first_user
        from scheduler_site.web.server import WebServer

        if workers < 1:
            raise Refusal("--workers must be 1 or more.")
        if fd is None:
            listener = listen(host, port)
            print(
                f"Tickwell is at {local_url(listener)}", create_first_user(), sep="\n", flush=True
            )
        else:
            listener = socket.socket(fileno=fd)
        WebServer(listener, workers).run()
