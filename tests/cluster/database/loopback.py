import socket
from contextlib import closing, contextmanager

from django.db import connection

from tests.rig.proxy import Proxy


@contextmanager
def proxy_to_test_database(through_port=None):
    database = connection.settings_dict
    with closing(Proxy(through_port or "{HOST}/.s.PGSQL.{PORT}".format(**database))) as proxy:
        proxy.url = f"postgresql://{database['USER']}@127.0.0.1:{proxy.port}/{database['NAME']}"
        yield proxy


def unused_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]
