"""A job's webhook deliveries, as the API and the command line list them."""

from collections.abc import Iterable
from datetime import datetime
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from jobs.models import Delivery


class DeliveryRow(BaseModel):
    model_config = ConfigDict(from_attributes=True, defer_build=True)

    at: datetime
    outcome: Literal["accepted", "repeated", "ignored", "refused"]
    reason: str
    verified: bool = Field(description="Whether it had a valid credential.")
    key: str = Field(description="The id that its sender gave it, if it was verified.")
    sender: str = Field(description="The address that it came from.")
    run: int | None
    count: int = Field(description="Unverified calls share a row for each reason.")
    first_at: datetime = Field(description="The first of those. `at` and `sender` are the last's.")


def delivery_rows(deliveries: Iterable[Delivery]) -> list[dict[str, object]]:
    return [DeliveryRow.model_validate(each).model_dump() for each in deliveries]
