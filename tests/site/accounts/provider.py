"""An OpenID provider on loopback. It signs in whoever `claims` says, and can be made to lie."""

import json
import secrets
import time
from base64 import b64encode, urlsafe_b64encode
from hashlib import sha256
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

from joserfc import jwt
from joserfc.jwk import KeySet, RSAKey

CLIENT_ID, CLIENT_SECRET = "tickwell", "shared-secret"
KEY = RSAKey.generate_key(2048, {"kid": "one"})


class LoopbackProvider(HTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.claims, self.userinfo, self.key, self.codes = {}, {}, KEY, {}

    def metadata(self):
        endpoints = {
            f"{n}_endpoint": f"{self.url}/{n}" for n in ("authorization", "token", "userinfo")
        }
        return endpoints | {"issuer": self.url, "jwks_uri": f"{self.url}/keys"}

    def token_for(self, asked):
        now = int(time.time())
        facts = {"iss": self.url, "aud": CLIENT_ID, "iat": now, "exp": now + 60}
        claims = facts | {"nonce": asked["nonce"]} | self.claims
        id_token = jwt.encode({"alg": "RS256", "kid": "one"}, claims, self.key)
        return {"access_token": "a", "token_type": "Bearer", "id_token": id_token}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        address, provider = urlsplit(self.path), self.server
        if address.path == "/authorization":
            asked, code = dict(parse_qsl(address.query)), secrets.token_hex()
            provider.codes[code] = asked
            back = f"{asked['redirect_uri']}?{urlencode({'code': code, 'state': asked['state']})}"
            return self.reply(302, {}, Location=back)
        documents = {
            "/.well-known/openid-configuration": provider.metadata(),
            "/keys": KeySet([KEY]).as_dict(private=False),
            "/userinfo": {"sub": provider.claims.get("sub")} | provider.userinfo,
        }
        return self.reply(200, documents[address.path])

    def do_POST(self):
        sent = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        asked = self.server.codes.pop(sent["code"], {})
        proof = urlsafe_b64encode(sha256(sent["code_verifier"].encode()).digest()).rstrip(b"=")
        client = f"Basic {b64encode(f'{CLIENT_ID}:{CLIENT_SECRET}'.encode()).decode()}"
        if (asked.get("code_challenge"), self.headers["Authorization"]) != (proof.decode(), client):
            return self.reply(400, {"error": "invalid_grant"})
        return self.reply(200, self.server.token_for(asked))

    def reply(self, status, document, **headers):
        self.send_response(status)
        for name, value in ({"Content-Type": "application/json"} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(json.dumps(document).encode())

    def log_message(self, *_):
        pass
