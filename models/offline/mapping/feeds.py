"""A feed's section of a mapping file, checked against its event's contract."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, field_validator

from shelfcast.models.offline.mapping.articles import Articles
from shelfcast.models.offline.mapping.documents import EACH, Shape, Steps, parse_path
from shelfcast.models.offline.mapping.rules import (
    Filter,
    Name,
    Rule,
    Section,
    check_keys,
    field_rules,
    validated,
)
from shelfcast.schemas.columnar import columns_of
from shelfcast.schemas.errors import ShelfcastError
from shelfcast.schemas.events import EVENT_TYPES, Line


class Selection(Section):
    each: Rule | None = None
    where: Filter | None = None

    @field_validator("each")
    @classmethod
    def _only_a_path(cls, rule: Rule) -> Rule:
        if not rule.name or rule.model_fields_set - {"name", "optional"}:
            raise ValueError('should be a path, or { from = "PATH", optional = true }')
        return rule


class FeedOptions(Selection):
    type: str
    topic: Annotated[str, Field(pattern=r"^[A-Za-z0-9._-]{1,120}$")]
    root: Name | None = None
    debezium: bool = False

    @field_validator("type")
    @classmethod
    def _known_type(cls, kind: str) -> str:
        if kind not in EVENT_TYPES:
            raise ValueError(f"is not one of {', '.join(EVENT_TYPES)}")
        return kind


@dataclass(frozen=True)
class Record:
    """How rows become an event's or a line's fields. One with no rule is read by its own name."""

    contract: type
    # What the keys of its faults begin with.
    prefix: str
    selection: Selection
    rules: dict[str, Rule]

    def rule(self, name: str) -> Rule:
        return self.rules.get(name) or Rule.of(name)

    @property
    def names(self) -> list[str]:
        return [name for name in columns_of(self.contract) if name not in ("type", "lines")]

    @property
    def required(self) -> frozenset[str]:
        keys: frozenset[str] = self.contract.__required_keys__  # type: ignore[attr-defined]
        return keys | {"quantity"} if self.contract is Line else keys

    def paths(self) -> Iterator[tuple[str, str]]:
        """Each key with a path that it reads."""
        where = self.selection.where
        yield from ((f"{self.prefix}where", path) for path in (where.inputs if where else ()))
        for name in self.names:
            yield from ((self.prefix + name, path) for path, _ in self.rule(name).inputs())


@dataclass(frozen=True)
class Feed:
    name: str
    file: Path
    options: FeedOptions
    event: Record
    line: Record | None
    articles: Articles

    @property
    def kind(self) -> str:
        return self.options.type

    def base(self, image: str = "after") -> Steps:
        """Where in a message its row is."""
        start = (image,) if self.options.debezium else ()
        return parse_path(self.options.root, start) if self.options.root else start

    def add_paths(self, shape: Shape) -> None:
        key = "root"
        try:
            for image in ("after", "before"):
                base = self.base(image)
                for record in filter(None, (self.event, self.line)):
                    if each := record.selection.each and record.selection.each.name:
                        key = f"{record.prefix}each = {each!r}"
                        base = (*parse_path(each, base), EACH)
                    for name, path in record.paths():
                        key = f"{name} = {path!r}"
                        shape.add(parse_path(path, base))
        except ValueError as error:
            raise ShelfcastError(f"{self.file}: feeds.{self.name}.{key} {error}.") from None


def read_feed(name: str, section: dict[str, Any], file: Path, articles: Articles) -> Feed:
    place = f"feeds.{name[:60]}"
    given = {key: section[key] for key in FeedOptions.model_fields if key in section}
    options = validated(FeedOptions, {"topic": name} | given, file, place)
    contract, line = EVENT_TYPES[options.type], None
    if options.type == "sale":
        lines = section.get("lines", {"each": "lines"})
        if not isinstance(lines, dict):
            raise ShelfcastError(f'{file}: {place}.lines should be a section, with each = "PATH".')
        selected = {key: lines[key] for key in Selection.model_fields if key in lines}
        selection = validated(Selection, selected, file, place, "lines")
        line = _record(Line, "lines.", selection, lines, file, f"{place}.lines")
    event = _record(contract, "", options, section, file, place)
    if options.debezium and options.type == "price" and "price_id" not in event.rules:
        raise ShelfcastError(
            f"{file}: {place} needs price_id, the row's key, so that changes replace its price."
        )
    return Feed(name, file, options, event, line, articles)


def _record(
    contract: type,
    prefix: str,
    selection: Selection,
    section: dict[str, Any],
    file: Path,
    place: str,
) -> Record:
    types, own = columns_of(contract), type(selection).model_fields
    try:
        check_keys(section, list(dict.fromkeys([*own, *types])))
    except ValueError as error:
        raise ShelfcastError(f"{file}: {place} {error}.") from None
    given = {key: entry for key, entry in section.items() if key not in (*own, "lines")}
    return Record(contract, prefix, selection, field_rules(given, types, file, place))
