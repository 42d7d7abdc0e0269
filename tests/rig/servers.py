"""Real servers for calls to go through: nginx, a proxy, sshd and an OAuth2 server."""

import json
import os
import shutil
import socket
import subprocess
import threading
from base64 import b64decode
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import unquote_plus

import pytest
from oauthlib.oauth2 import BackendApplicationServer, RequestValidator

from tests.cluster.database.loopback import unused_port
from tests.rig.waiting import wait_for

NGINX = """
daemon off; master_process off; pid nginx.pid; error_log stderr;
events {{}}
http {{
    access_log off;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .;
    uwsgi_temp_path .; scgi_temp_path .;
    server {{
        listen 127.0.0.1:{port} ssl;
        ssl_certificate {own}; ssl_certificate_key {own};
        ssl_client_certificate {authority}; ssl_verify_client on;
        location / {{
            proxy_pass http://127.0.0.1:{upstream};
            proxy_set_header X-Client $ssl_client_s_dn;
        }}
    }}
}}
"""


@contextmanager
def _serving(program, arguments, port, **options):
    if not (path := shutil.which(program) or shutil.which(program, path="/usr/sbin")):
        pytest.skip(f"{program} is not installed")

    def listens():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen([path, *arguments], **options) as process:
        try:
            wait_for(listens, f"{program} listens")
            yield port
        finally:
            process.kill()


def nginx_wanting_a_certificate(folder, authority, upstream):
    port, own = unused_port(), authority.issue("localhost")
    settings = NGINX.format(port=port, own=own, authority=authority.certificate, upstream=upstream)
    (folder / "nginx.conf").write_text(settings)
    return _serving("nginx", ["-e", "stderr", "-p", folder, "-c", "nginx.conf"], port)


def tinyproxy(folder, login):
    """It logs each request to proxy.log."""
    port = unused_port()
    (folder / "proxy.conf").write_text(
        f'Listen 127.0.0.1\nPort {port}\nBasicAuth {login}\nLogFile "{folder}/proxy.log"\n'
    )
    return _serving("tinyproxy", ["-d", "-c", folder / "proxy.conf"], port)


def sshd(folder, public_key):
    """It admits this user with that key alone. Its own is in host_key.pub."""
    port, host_key = unused_port(), folder / "host_key"
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", host_key], check=True)
    (folder / "sshd.conf").write_text(
        f"ListenAddress 127.0.0.1:{port}\nHostKey {host_key}\nAuthorizedKeysFile {public_key}\n"
        "AuthenticationMethods publickey\nStrictModes no\nPidFile none\n"
    )
    if os.geteuid() == 0:  # Root's sshd needs this folder, which its service would make.
        Path("/run/sshd").mkdir(mode=0o755, exist_ok=True)
    return _serving("sshd", ["-D", "-e", "-f", folder / "sshd.conf"], port)


class Provider(RequestValidator):
    """oauthlib's server for the client credentials grant, and a resource that quotes its caller."""

    def __init__(self, secret):
        self.secret, self.valid, self.issued, self.calls, self.life = secret, set(), [], [], 3600
        self.oauth = BackendApplicationServer(self, token_expires_in=lambda _: self.life)
        self.http = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self.http.provider, self.port = self, self.http.server_port
        self.http.socket.listen(512)
        threading.Thread(target=self.http.serve_forever, args=(0.02,), daemon=True).start()

    def close(self):
        self.http.shutdown()
        self.http.server_close()

    def authenticate_client(self, request, *_):
        login = b64decode(request.headers.get("Authorization", "").removeprefix("Basic ")).decode()
        given = [*map(unquote_plus, login.split(":"))] if login else None
        request.client = SimpleNamespace(client_id="jobs")
        return (given or [request.client_id, request.client_secret]) == ["jobs", self.secret]

    def validate_grant_type(self, _client_id, grant_type, *_):
        return grant_type == "client_credentials"

    def validate_scopes(self, _client_id, scopes, *_):
        return scopes == ["reports"]

    def get_default_scopes(self, *_):
        return []

    def save_bearer_token(self, token, *_):
        self.issued.append(token["access_token"])
        self.valid.add(token["access_token"])

    def validate_bearer_token(self, token, *_):
        return token in self.valid


class _Handler(BaseHTTPRequestHandler):
    def answer(self):
        provider, headers = self.server.provider, dict(self.headers)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = (f"https://localhost{self.path}", self.command, body.decode(), headers)
        if self.path == "/token":
            _, text, status = provider.oauth.create_token_response(*request)
        else:
            provider.calls.append((self.path, self.headers, body))
            is_valid, _ = provider.oauth.verify_request(*request, scopes=["reports"])
            text, status = str(self.headers), 200 if is_valid else 401
            text = json.dumps({"headers": headers}) if self.path.endswith("/json") else text
        self.send_response(status)
        self.send_header("Content-Length", len(text.encode()))
        self.end_headers()
        self.wfile.write(text.encode())

    do_GET = do_POST = answer  # noqa: N815

    def log_message(self, *_):
        pass
