"""The vocabulary of mapping files and `columns.toml`, and the reading of such a file."""

import tomllib
from collections.abc import Iterator, Mapping
from datetime import date
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar
from zoneinfo import available_timezones

import polars as pl
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    FiniteFloat,
    PlainValidator,
    ValidationError,
    field_validator,
    model_validator,
)

from shelfcast.models.offline.mapping.sql import Sql
from shelfcast.schemas.errors import ShelfcastError
from shelfcast.schemas.fields import MAX_ID_LENGTH, MAX_TEXT_LENGTH

MAX_FILE_BYTES = 256 * 1024
MAX_FILE_DEPTH = 8
MAX_JOINED = 10

Model = TypeVar("Model", bound=BaseModel)


def _sql(text: object) -> Sql:
    if not isinstance(text, str):
        raise ValueError("should be SQL in quotes")
    return Sql.parse(text)


def _as_word(value: object) -> str:
    if isinstance(value, list):
        return ",".join(map(_as_word, value))
    if not isinstance(value, str | int | float | date) or len(str(value)) > MAX_TEXT_LENGTH:
        raise ValueError(f"should be a number, a flag or up to {MAX_TEXT_LENGTH} characters")
    return str(value).lower() if isinstance(value, bool) else str(value)


def _filter(text: object) -> Sql:
    if not (sql := _sql(text)).is_condition:
        raise ValueError("is no condition, such as status = 'OK'")
    return sql


Expression = Annotated[Sql, PlainValidator(_sql)]
Filter = Annotated[Sql, PlainValidator(_filter)]
Name = Annotated[str, Field(min_length=1, max_length=200)]
Word = Annotated[str, PlainValidator(_as_word)]
Unit = Literal["days", "seconds", "milliseconds", "microseconds", "nanoseconds"]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        if isinstance(given, dict) and cls.model_config["extra"] == "forbid":
            check_keys(given, [field.alias or name for name, field in cls.model_fields.items()])
        return given


class Rule(Section):
    """How one field is made: from one of the first four, by the other steps in their order."""

    name: Name | None = Field(None, alias="from")
    parts: list["Rule"] = Field([], alias="join", max_length=MAX_JOINED)
    value: Word | None = None
    sql: Expression | None = None

    optional: bool = False
    separator: Annotated[str, Field(max_length=10)] | None = None
    decimals: Annotated[int, Field(ge=0, le=38)] | Name | None = None
    pad: Annotated[int, Field(ge=1, le=MAX_ID_LENGTH)] | None = None
    marks: list[Name] = Field([], max_length=31)
    map: dict[str, Word] = {}
    default: Word | None = None
    scale: FiniteFloat | None = None
    format: Name | None = None
    unit: Unit | None = None
    zone: Name | None = None
    inclusive: bool = False

    @model_validator(mode="before")
    @classmethod
    def _short_forms(cls, given: Any) -> Any:
        if not isinstance(given, str | list | dict):
            raise ValueError('should be a name, a list, or a table such as { value = "shop" }')
        if not isinstance(given, dict):
            given = {"from": given}
        if isinstance(given.get("from"), list):
            return {"join" if key == "from" else key: value for key, value in given.items()}
        return given

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (
            sum(each is not None for each in (self.name, self.parts or None, self.value, self.sql))
            != 1
        ):
            raise ValueError("needs exactly one of from, value and sql")
        if sum(each is not None for each in (self.format, self.unit, self.scale)) > 1:
            raise ValueError("takes only one of format, unit and scale")
        return self

    @field_validator("zone")
    @classmethod
    def _known_zone(cls, zone: str) -> str:
        if zone != "local" and zone not in available_timezones():
            raise ValueError('is neither "local" nor a time zone such as UTC or Europe/Berlin')
        return zone

    @field_validator("format")
    @classmethod
    def _known_format(cls, form: str) -> str:
        try:
            parse_formatted(pl.Series(["0"]), form)
        except pl.exceptions.PolarsError:
            raise ValueError("is not a format such as %d.%m.%Y %H:%M") from None
        return form

    @classmethod
    def of(cls, name: str) -> Self:
        """The column or path as it is, if it is there."""
        return cls.model_construct(name=name, optional=True)

    def inputs(self) -> Iterator[tuple[str, bool]]:
        """Each column or path that it reads, and whether that may be absent."""
        may_lack = self.optional or (self.default is not None and not self.map)
        if self.name:
            yield self.name, may_lack
        if isinstance(self.decimals, str):
            yield self.decimals, may_lack
        for part in self.parts:
            yield from ((name, may_lack or lacking) for name, lacking in part.inputs())
        yield from ((name, True) for name in (self.sql.inputs if self.sql else ()))

    def numeric_inputs(self, dtype: pl.DataType) -> set[str]:
        """The inputs that are read as numbers, in a field of this type."""
        if self.sql:
            return set(self.sql.numeric)
        is_number = (dtype.is_numeric() and self.decimals is None) or self.unit
        return {self.name} if self.name and is_number else set()

    def check_fits(self, dtype: pl.DataType, is_clock_time: bool) -> None:
        """Raises ValueError for a step that would do nothing, or harm, in a field of this type."""
        if not dtype.is_temporal() and (self.zone or self.inclusive):
            raise ValueError("is no date or time, so it takes no zone and no inclusive")
        if not (dtype.is_temporal() or is_clock_time) and (self.format or self.unit):
            raise ValueError("is no date or time, so it takes no format and no unit")
        if not dtype.is_numeric() and self.scale is not None:
            raise ValueError("is no number, so it takes no scale")


def parse_formatted(text: pl.Series, form: str) -> pl.Series:
    """Null where the text does not fit. A time of day alone falls on 1970-01-01."""
    if not any(f"%{code}" in form for code in "YyFDsc+"):
        text, form = "1970-01-01 " + text, f"%Y-%m-%d {form}"
    return text.str.to_datetime(form, time_unit="ms", strict=False)


def check_keys(given: Mapping[str, Any], known: list[str]) -> None:
    for key in given:
        if key not in known:
            near = get_close_matches(key[:60], known, 2)
            advice = (
                f"The nearest is {' or '.join(map(repr, near))}"
                if near
                else f"It takes {', '.join(known)}"
            )
            raise ValueError(f"has no key {key[:60]!r}. {advice}")


def field_rules(
    given: Mapping[str, Any], types: Mapping[str, pl.DataType], path: Path, place: str
) -> dict[str, Rule]:
    """A section's lines of `our name = rule`."""
    rules, key = {}, place
    try:
        check_keys(given, list(types))
        for name, entry in given.items():
            key = f"{place}.{name}"
            rules[name] = validated(Rule, entry, path, key)
            rules[name].check_fits(types[name], name == "order_cutoff")
    except ValueError as error:
        raise ShelfcastError(f"{path}: {key} {error}.") from None
    return rules


def read_toml(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
        if len(data) > MAX_FILE_BYTES:
            raise ShelfcastError(f"{path} is larger than {MAX_FILE_BYTES:,} bytes.")
        # Parsing takes time and memory by the square of a dotted key's length.
        if any(
            line.split(b"=")[0].count(b".") > 100 for line in data.replace(b",", b"\n").splitlines()
        ):
            raise ShelfcastError(f"{path} has a key with too many dots.")
        sections = tomllib.loads(data.decode("utf-8-sig"))
    except OSError as error:
        raise ShelfcastError(f"{path} cannot be read: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise ShelfcastError(f"{path} is not valid TOML in UTF-8: {error}.") from None
    level: list[Any] = [sections]
    for _ in range(MAX_FILE_DEPTH):
        nested = (each.values() if isinstance(each, dict) else each for each in level)
        level = [value for values in nested for value in values if isinstance(value, dict | list)]
    if level:
        raise ShelfcastError(f"{path} is nested more than {MAX_FILE_DEPTH} levels deep.")
    return sections


def validated(model: type[Model], given: Any, path: Path, *place: str) -> Model:
    try:
        return model.model_validate(given)
    except ValidationError as error:
        fault = error.errors()[0]
    key = ".".join([*place, *(str(part)[:60] for part in fault["loc"])]) or "it"
    why = fault["msg"].removeprefix("Value error, ")
    if not why[0].islower():
        why = f"is refused: {why[0].lower()}{why[1:]}"
    if isinstance(fault["input"], str | int | float):
        key += f" = {repr(fault['input'])[:80]}"
    raise ShelfcastError(f"{path}: {key} {why}.")
