"""A RabbitMQ of its own, in a temporary folder, with every port on loopback."""

import json
import os
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

import pika
from pika.adapters.utils.connection_workflow import AMQPConnectorException
from pika.exceptions import AMQPError

from cluster.node.process_tree import die_with_parent
from tests.rig.processes import family_of, signal_each

# Debian's /usr/sbin/rabbitmq-server is a wrapper that insists on the system's user and folders.
# To test on another RabbitMQ, set RABBITMQ_PATH to the folders with its server and its Erlang.
PATH = f"{os.environ.get('RABBITMQ_PATH', '/usr/lib/rabbitmq/bin')}:{os.environ['PATH']}"
SERVER = shutil.which("epmd", path=PATH) and shutil.which("rabbitmq-server", path=PATH)
LOOPBACK = "{127,0,0,1}"
BOOT_SECONDS = 120


def free_ports(count):
    with ExitStack() as probes:
        bound = [probes.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [probe.getsockname()[1] for probe in bound]


class RabbitMQ:
    def __init__(self, setting=""):
        self.first_setting = setting

    def __enter__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="tickwell-broker-"))
        self.port, epmd_port, distribution_port = free_ports(3)
        self.password = f"p{secrets.token_hex(8)}"
        self.url = f"amqp://tickwell:{self.password}@127.0.0.1:{self.port}"
        (self.folder / "plugins").write_text("[].")
        self.env = {
            "PATH": PATH,
            "HOME": str(self.folder),
            "LANG": "C.UTF-8",
            "ERL_EPMD_ADDRESS": "127.0.0.1",
            "ERL_EPMD_PORT": str(epmd_port),
            "RUNNING_UNDER_SYSTEMD": "true",  # The script then becomes the server.
            "RABBITMQ_NODENAME": "tickwell@localhost",
            # Not in the file: without its file, the server would listen on every address.
            "RABBITMQ_NODE_IP_ADDRESS": "127.0.0.1",
            "RABBITMQ_NODE_PORT": str(self.port),
            "RABBITMQ_DIST_PORT": str(distribution_port),
            "RABBITMQ_CONF_ENV_FILE": str(self.folder / "none"),
            "RABBITMQ_CONFIG_FILE": str(self.folder / "rabbitmq.conf"),
            "RABBITMQ_ADVANCED_CONFIG_FILE": str(self.folder / "none.config"),
            "RABBITMQ_ENABLED_PLUGINS_FILE": str(self.folder / "plugins"),
            "RABBITMQ_MNESIA_BASE": str(self.folder / "data"),
            "RABBITMQ_LOG_BASE": str(self.folder),
            "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": "+sbwt none +sbwtdcpu none +sbwtdio none "
            f"-start_epmd false -kernel inet_dist_use_interface {LOOPBACK}",
        }
        self.process = None
        self.epmd = self._spawn("epmd")
        try:
            self.start(self.first_setting)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.stop(signal.SIGKILL)
        self.epmd.kill()
        self.epmd.wait()
        shutil.rmtree(self.folder)

    def _spawn(self, program):
        with (self.folder / "output").open("a") as output:
            return subprocess.Popen(
                [program],
                env=self.env,
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
                preexec_fn=partial(die_with_parent, signal.SIGKILL),  # noqa: PLW1509
            )

    def start(self, setting=""):
        if self.process:
            return None
        (self.folder / "rabbitmq.conf").write_text(
            f"default_user = tickwell\ndefault_pass = {self.password}\n{setting}\n"
        )
        self.process, deadline = self._spawn(SERVER), time.monotonic() + BOOT_SECONDS
        while self.process.poll() is None and time.monotonic() < deadline:
            with suppress(AMQPError, AMQPConnectorException):
                return self.connect().close()
            time.sleep(0.2)
        raise RuntimeError(f"RabbitMQ did not start:\n{(self.folder / 'output').read_text()}")

    def stop(self, number=signal.SIGTERM):
        if self.process and self.process.poll() is None:
            helpers = family_of(self.process.pid)[1:]
            self.process.send_signal(number)
            self.process.wait(BOOT_SECONDS)
            signal_each(helpers, signal.SIGKILL)
        self.process = None

    @property
    def major_version(self):
        with self.connect() as connection:
            return int(connection._impl.server_properties["version"].partition(".")[0])

    def connect(self):
        return pika.BlockingConnection(pika.URLParameters(f"{self.url}?heartbeat=0"))


class Broker:
    """What a service does with the broker."""

    def __init__(self, server):
        server.start()
        self.server, self.queue = server, f"tickwell-{secrets.token_hex(4)}"
        self.env = {"TICKWELL_AMQP_URL": server.url, "TICKWELL_AMQP_QUEUE": self.queue}
        self.reconnect()

    def reconnect(self):
        self.connection = self.server.connect()
        self.channel = self.connection.channel()
        self.channel.tx_select()

    def send(self, kind, *bodies, **properties):
        self.publish(f"{self.queue}.{kind}", *bodies, **properties)

    def publish(self, exchange, *bodies, **properties):
        for body in bodies:
            self.write(exchange, body, **properties)
        self.channel.tx_commit()

    def write(self, exchange, body, key="", **properties):
        """It is sent with the next `publish`."""
        data = body if isinstance(body, bytes) else json.dumps(body, default=str).encode()
        self.channel.basic_publish(
            exchange, key, data, pika.BasicProperties(delivery_mode=2, **properties)
        )

    def listen(self, exchange, key="#", **arguments):
        """A new queue on a topic exchange."""
        self.channel.exchange_declare(exchange, "topic")
        queue = self.channel.queue_declare("", exclusive=True, arguments=arguments).method.queue
        self.channel.queue_bind(queue, exchange, key)
        return queue

    def take(self, queue):
        """The properties and body of each message in it."""
        found = []
        while (message := self.channel.basic_get(queue, auto_ack=True))[0]:
            found.append(message[1:])
        return found

    def count(self, queue):
        return self.channel.queue_declare(queue, passive=True).method.message_count

    def close(self):
        with suppress(AMQPError):
            self.connection.close()
