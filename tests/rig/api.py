"""A client of the REST API, with a token of its own."""

import json

from django.test import Client

from jobs.operations.tokens import TokenSpec, create_token
from tests.rig.jobs import ADMIN


def new_token(role="admin", *groups, **settings):
    return create_token(ADMIN, TokenSpec(name=role, role=role, groups=groups, **settings))[1]


class Caller:
    """`Caller("operator", "billing").post("jobs/billing/report/run", {"params": {}})`"""

    def __init__(self, role="admin", *groups):
        self.token = new_token(role, *groups)
        self.client = Client(headers={"Authorization": f"Bearer {self.token}"})

    def send(self, method, path, body=b"", **headers):
        content = body if isinstance(body, bytes) else json.dumps(body)
        return self.client.generic(
            method, f"/api/v1/{path}", content, "application/json", headers=headers
        )

    def get(self, path):
        return self.send("GET", path)

    def post(self, path, body=b"", **headers):
        return self.send("POST", path, body, **headers)

    def put(self, path, body, **headers):
        return self.send("PUT", path, body, **headers)

    def delete(self, path):
        return self.send("DELETE", path)

    def every(self, path):
        """The items of all the pages."""
        page = self.get(path).json()
        items = page["items"]
        while page["next"]:
            page = self.get(f"{path}{'&' if '?' in path else '?'}cursor={page['next']}").json()
            items += page["items"]
        return items
