"""The certificate authorities that jobs, alerts and single sign-on all trust.

They are the machine's, as OpenSSL finds them: `SSL_CERT_FILE` and `SSL_CERT_DIR` replace its file
and its folder. libcurl and requests each take one file, so where there is more, they are merged.
"""

import os
import re
import ssl
from contextlib import suppress
from functools import cache
from hashlib import blake2b
from pathlib import Path
from tempfile import NamedTemporaryFile

import certifi
from django.conf import settings

CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----.*?-----END CERTIFICATE-----", re.DOTALL)
VARIABLES = ("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE")


def bundle(extra: bytes = b"") -> str:
    """The path of a file with them all, and with those in `extra`."""
    sources = _sources()
    if len(sources) == 1 and not extra:
        return sources[0]
    found = CERTIFICATE.findall(b"\n".join([_contents(), extra]))
    merged = b"\n".join(dict.fromkeys(found)) + b"\n"
    name = f"{blake2b(merged, digest_size=8).hexdigest()}.pem"
    if not (path := Path(settings.TICKWELL_HOME, "authorities", name)).exists():
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with NamedTemporaryFile(dir=path.parent, delete=False) as draft:
            draft.write(merged)
        Path(draft.name).replace(path)
    return str(path)


def share_with_libraries() -> None:
    """Apprise and Authlib take no setting for it, but requests and smtplib read these."""
    os.environ["REQUESTS_CA_BUNDLE"] = os.environ["SSL_CERT_FILE"] = bundle()


@cache
def _sources() -> list[str]:
    """Cached, also because `share_with_libraries` changes the variables."""
    machine = ssl.get_default_verify_paths()
    if machine.cafile and not any(map(os.environ.get, VARIABLES)):
        return [machine.cafile]
    folders = os.environ.get("SSL_CERT_DIR", machine.openssl_capath).split(os.pathsep)
    in_folders = [str(path) for folder in folders if folder for path in Path(folder).glob("*")]
    files = [machine.cafile, os.environ.get("REQUESTS_CA_BUNDLE"), *sorted(in_folders)]
    # Some machines, such as a Mac with python.org's Python, list none.
    return [file for file in files if file and Path(file).is_file()] or [certifi.where()]


@cache
def _contents() -> bytes:
    contents = []
    for source in _sources():
        with suppress(PermissionError):  # A folder of certificates may hold a private key too.
            contents.append(Path(source).read_bytes())
    return b"\n".join(contents)
