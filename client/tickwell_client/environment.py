"""The token is in TICKWELL_TOKEN, or in the file that TICKWELL_TOKEN_FILE names."""

import os
from pathlib import Path

from tickwell_client.errors import NotConfigured


def token_from_environment() -> str:
    """No error quotes the path: someone may have put the token itself there."""
    token, path = os.environ.get("TICKWELL_TOKEN", ""), os.environ.get("TICKWELL_TOKEN_FILE")
    if not path:
        return token
    if token:
        raise NotConfigured("set only one of TICKWELL_TOKEN and TICKWELL_TOKEN_FILE")
    try:
        token = Path(path).read_text(encoding="utf-8-sig").strip()
        cause = "it is empty"
    except OSError as error:
        cause = str(error.strerror)
    except UnicodeDecodeError:
        cause = "it is not UTF-8 text"
    if not token:
        raise NotConfigured(f"set TICKWELL_TOKEN_FILE to a file that holds the token ({cause})")
    return token
