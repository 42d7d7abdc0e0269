"""A dead node's lease, ended by the test and not by the clock."""

from contextlib import contextmanager
from datetime import timedelta

from django.db.models.functions import Now

from cluster.models import Node


@contextmanager
def killed_unnoticed(node):
    """Inside, the node is dead and its lease has not run out, so nobody can have taken over."""
    row = Node.objects.filter(pk=node.row.pk)
    node.kill()
    row.update(expires_at=Now() + timedelta(hours=1))
    yield
    assert node.row.state == "alive"
    row.update(expires_at=Now())
