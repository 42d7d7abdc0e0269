from ninja import Router

from jobs.api.calls import Call
from jobs.models import Retention
from jobs.models.retention import RetentionSpec
from jobs.operations.retention import set_retention

router = Router(tags=["Retention"])


@router.get("retention", response=RetentionSpec)
def get_retention(request: Call) -> RetentionSpec:
    """How much history is kept."""
    return Retention.current()


@router.put("retention", response=RetentionSpec)
def put_retention(request: Call, retention: RetentionSpec) -> RetentionSpec:
    """A limit that is left out goes back to its default. Needs the admin role."""
    set_retention(request.auth, retention)
    return retention
