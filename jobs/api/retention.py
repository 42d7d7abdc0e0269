"""Reading and setting how much history is kept."""

from ninja import Router

from jobs.api.request import ApiRequest
from jobs.models import Retention
from jobs.models.retention import RetentionSpec
from jobs.operations.retention import set_retention

router = Router(tags=["Retention"])


@router.get("retention", response=RetentionSpec)
def get_retention(request: ApiRequest) -> RetentionSpec:
    """How much history is kept."""
    return Retention.current()


@router.put("retention", response=RetentionSpec)
def put_retention(request: ApiRequest, retention: RetentionSpec) -> RetentionSpec:
    """A limit that is left out goes back to its default. Needs the admin role."""
    set_retention(request.auth, retention)
    return retention
