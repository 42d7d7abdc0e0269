"""A certificate authority of the test's own."""

import ssl
import subprocess

NEW_KEY = ("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes")


class Authority:
    def __init__(self, folder):
        self.folder = folder
        (folder / "trusted").mkdir(parents=True)
        self.certificate, self.key = folder / "trusted/ca.crt", folder / "ca.key"
        usage = ("-addext", "keyUsage=keyCertSign")
        self._request("-subj", "/CN=Test CA", *usage, "-keyout", self.key, "-out", self.certificate)

    def issue(self, name):
        """One file, with the certificate and its key."""
        key, certificate = self.folder / f"{name}.key", self.folder / f"{name}.crt"
        self._request(
            *("-subj", f"/CN={name}", "-CA", self.certificate, "-CAkey", self.key),
            *("-addext", f"subjectAltName=DNS:{name}", "-addext", "basicConstraints=CA:FALSE"),
            *("-keyout", key, "-out", certificate),
        )
        (both := self.folder / f"{name}.pem").write_text(certificate.read_text() + key.read_text())
        return both

    def server_context(self, name="localhost"):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.issue(name))
        return context

    def _request(self, *options):
        subprocess.run(
            ["openssl", "req", "-x509", *NEW_KEY, *options], check=True, capture_output=True
        )
