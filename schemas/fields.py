"""The bounded values that events are made of. Past a bound, an event is dead-lettered."""

from datetime import date, datetime
from typing import Annotated, Any

from pydantic import Field, GetPydanticSchema
from pydantic_core import core_schema

MAX_MESSAGE_BYTES = 256 * 1024
MAX_RECEIPT_LINES = 1_000
MAX_ID_LENGTH = 128
MAX_TEXT_LENGTH = 500
MAX_QUANTITY = 1_000_000
MAX_MONEY = 1_000_000_000
FIRST_DAY = date(1990, 1, 1)
LAST_DAY = date(2100, 1, 1)
_NO_ID = f"Input should be text of 1 to {MAX_ID_LENGTH} characters, or an integer"


def _id(*others: core_schema.CoreSchema, trimmed: bool) -> GetPydanticSchema:
    text = core_schema.str_schema(
        min_length=1, max_length=MAX_ID_LENGTH, strict=True, strip_whitespace=trimmed
    )
    integer = core_schema.int_schema(strict=True, ge=-(10**30), le=10**30)
    schema = core_schema.union_schema(
        [text, core_schema.no_info_after_validator_function(str, integer), *others],
        mode="left_to_right",
        custom_error_type="id",
        custom_error_message=_NO_ID,
    )
    return GetPydanticSchema(lambda _type, _handler: schema)


def _number(lowest: float, highest: float) -> GetPydanticSchema:
    """A JSON number or a numeral in quotes. Pydantic's own lax mode would read `true` as 1."""
    bounds: dict[str, Any] = {"ge": lowest, "le": highest, "allow_inf_nan": False}
    numeral = core_schema.chain_schema(
        [core_schema.str_schema(strict=True), core_schema.float_schema(**bounds)]
    )
    schema = core_schema.union_schema(
        [core_schema.float_schema(strict=True, **bounds), numeral],
        mode="left_to_right",
        custom_error_type="number",
        custom_error_message=f"Input should be a number from {lowest:,} to {highest:,}",
    )
    return GetPydanticSchema(lambda _type, _handler: schema)


_BLANK = core_schema.no_info_after_validator_function(
    lambda _: None, core_schema.str_schema(pattern=r"^\s*$", strict=True)
)
# Spaces around an id are padding. An event's own id is only ever compared, and stays as it is.
Id = Annotated[str, _id(trimmed=True)]
IdOrBlank = Annotated[str, _id(_BLANK, trimmed=True)]
EventId = Annotated[str, _id(trimmed=False)]
Text = Annotated[str, Field(max_length=MAX_TEXT_LENGTH, coerce_numbers_to_str=True)]
Quantity = Annotated[float, _number(-MAX_QUANTITY, MAX_QUANTITY)]
Capacity = Annotated[float, _number(0, MAX_QUANTITY)]
PackSize = Annotated[float, _number(0.001, MAX_QUANTITY)]
Amount = Annotated[float, _number(-MAX_MONEY, MAX_MONEY)]
Money = Annotated[float, _number(0, MAX_MONEY)]
Probability = Annotated[float, _number(0.01, 0.999)]
Share = Annotated[float, _number(0, 1)]
FillRate = Annotated[float, _number(0.1, 1)]
UpliftFactor = Annotated[float, _number(0, 100)]
Temperature = Annotated[float, _number(-100, 150)]
Precipitation = Annotated[float, _number(0, 2_000)]
Cases = Annotated[int, Field(ge=0, le=MAX_QUANTITY)]
Day = Annotated[date, Field(ge=FIRST_DAY, le=LAST_DAY)]
Expiry = Annotated[date, Field(ge=FIRST_DAY)]
Instant = Annotated[
    datetime, Field(description="ISO 8601 or epoch milliseconds. With no offset, store-local.")
]
