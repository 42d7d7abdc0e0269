"""The base of everything that people write in a job: frozen, and intolerant of unknown keys."""

from collections.abc import Mapping
from functools import cache
from typing import Any, NoReturn, Self

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator
from pydantic_core import InitErrorDetails, PydanticCustomError

from jobs.exceptions import Invalid, Problem, suggestion


def refuse(*problems: Problem) -> NoReturn:
    """Fail a validator with errors that sit on fields, so that a form can put them there."""
    raise ValidationError.from_exception_data(
        "job",
        [
            InitErrorDetails(
                type=PydanticCustomError("refused", "{message}", {"message": message}),
                loc=place,
                input=None,
            )
            for place, message in problems
        ],
    )


@cache
def keys_of(model: type[BaseModel]) -> frozenset[str]:
    return frozenset(field.alias or name for name, field in model.model_fields.items())


class Strict(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, coerce_numbers_to_str=True, defer_build=True
    )

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, data: Any) -> Any:
        if isinstance(data, dict) and not data.keys() <= (known := keys_of(cls)):
            unknown = [str(key) for key in data if key not in known]
            refuse(*(Problem((key,), f"unknown key{suggestion(key, known)}") for key in unknown))
        return data

    @classmethod
    def parse(cls, data: Mapping[str, Any]) -> Self:
        try:
            return cls.model_validate(data)
        except ValidationError as error:
            raise Invalid.of(error) from None

    def written(self) -> dict[str, Any]:
        """As a job file has it, and as it is stored: JSON values, without the defaults."""
        return self.model_dump(mode="json", by_alias=True, exclude_defaults=True)
