"""A service that lets Tickwell call the methods on its list, and reports how each went.

RECEIVER_TOKEN=... TICKWELL_URL=... TICKWELL_TOKEN=... python receiver.py PORT
"""

import hmac
import json
import os
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.request import Request, urlopen
from uuid import UUID


def send_invoices() -> str:
    return "sent 3 invoices"


def close_books() -> str:
    raise RuntimeError("the ledger is locked")


# A name from a request is only ever looked up here, never with getattr or import.
ALLOWED = {
    ("billingService", "sendInvoices"): send_invoices,
    ("billingService", "closeBooks"): close_books,
}


def report(task_id: UUID, success: bool, message: str) -> None:
    url = f"{os.environ['TICKWELL_URL']}/api/v1/runs/{task_id}/result"
    headers = {"Authorization": f"Bearer {os.environ['TICKWELL_TOKEN']}"}
    body = json.dumps({"success": success, "message": message}).encode()
    urlopen(Request(url, body, headers | {"Content-Type": "application/json"}), timeout=30).close()


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        expected = f"Bearer {os.environ['RECEIVER_TOKEN']}".encode()
        if not hmac.compare_digest(self.headers.get("Authorization", "").encode(), expected):
            return self.answer(401)
        try:
            call = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            work, task_id = ALLOWED.get((call["bean"], call["method"])), UUID(call["taskId"])
        except (ValueError, KeyError, TypeError):
            return self.answer(400)
        if self.path != "/scheduler/invoke" or not work:
            return self.answer(404)
        self.answer(202)
        try:
            success, message = True, work()
        except Exception as error:
            success, message = False, str(error)
        return report(task_id, success, message)

    def answer(self, status: int) -> None:
        self.send_response(status)
        self.send_header("Content-Length", "0")
        self.end_headers()


if __name__ == "__main__":
    ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Receiver).serve_forever()
