"""Polars' SQL expressions, held to those that compute a row's value from that row alone.

Polars would also run subqueries, which can read files. So it never sees the user's text, only the
tokens listed here, with every other word replaced by a column name of ours.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from itertools import accumulate
from typing import Self

import polars as pl

MAX_SQL_LENGTH = 1_000
MAX_SQL_DEPTH = 5
MAX_SQL_TOKENS = 200
_MAX_PLAN_BYTES = 50_000
FUNCTIONS = (
    *("COALESCE", "NULLIF", "LEFT", "RIGHT", "SUBSTR", "SPLIT_PART", "LENGTH", "UPPER", "LOWER"),
    *("TRIM", "LTRIM", "RTRIM", "STARTS_WITH", "ENDS_WITH", "ABS", "ROUND", "FLOOR", "CEIL"),
)
_KEYWORDS = (
    *("AND", "OR", "NOT", "IN", "IS", "NULL", "DISTINCT", "FROM", "LIKE", "ILIKE", "BETWEEN"),
    *("CASE", "WHEN", "THEN", "ELSE", "END"),
)
_TOKEN = re.compile(
    r"""\s*(?:(?P<text>'(?:[^']|'')*')|(?P<number>[0-9]{1,15}(?:\.[0-9]{1,15})?)(?![\w.])"""
    r"""|"(?P<quoted>[^"]+)"|(?P<word>(?:\$\.)?[^\W0-9]\w*(?:\.\w+|\[[0-9]+\])*)"""
    r"""|(?P<sign><>|!=|<=|>=|[-+*/%=<>(),]))"""
)
_ARITHMETIC = frozenset("+-*/%")
_NUMERIC_FUNCTIONS = ("ABS", "ROUND", "FLOOR", "CEIL")
_BETWEEN_OPERANDS = ("=", "<>", "!=", "<", "<=", ">", ">=", "NOT", "IN", "BETWEEN", "(", "-")


@dataclass(frozen=True, eq=False)
class Sql:
    """Its inputs are text, except `numeric` ones: those in a sum, or compared with a number."""

    inputs: tuple[str, ...]
    numeric: frozenset[str]
    expression: pl.Expr

    @classmethod
    def parse(cls, text: str) -> Self:
        """Raises ValueError, with the reason."""
        kinds, tokens = _tokens(text)
        places = [place for place, kind in enumerate(kinds) if kind == "input"]
        names = {place: tokens[place] for place in places}
        inputs = tuple(dict.fromkeys(names.values()))
        for place, name in names.items():
            tokens[place] = f"input_{inputs.index(name)}"
        numeric = frozenset(names[place] for place in places if _is_number(place, kinds, tokens))
        _check_size(kinds, tokens)
        try:
            sql = cls(inputs, numeric, pl.sql_expr(f"({' '.join(tokens)})"))
            if len(sql.expression.meta.serialize()) > _MAX_PLAN_BYTES:
                raise ValueError("is too intricate. Nest fewer functions in each other")
            sql._sample()
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
            cause = re.sub(r"input_([0-9]+)", lambda m: inputs[int(m[1]) % len(inputs)], str(error))
            raise ValueError(f"is not valid SQL here: {cause.splitlines()[0][:200]}") from None
        return sql

    @property
    def is_condition(self) -> bool:
        return self._sample().dtype == pl.Boolean

    def _sample(self) -> pl.Series:
        return self.evaluate(1, lambda name: pl.Series([1.0 if name in self.numeric else "a"]))

    def evaluate(self, height: int, read: Callable[[str], pl.Series]) -> pl.Series:
        columns = {f"input_{place}": read(name) for place, name in enumerate(self.inputs)}
        frame = pl.DataFrame(columns or {"row": pl.int_range(height, eager=True)})
        return frame.with_columns(result=self.expression)["result"]


def _tokens(text: str) -> tuple[list[str], list[str]]:
    if len(text) > MAX_SQL_LENGTH:
        raise ValueError(f"is longer than {MAX_SQL_LENGTH:,} characters")
    kinds, tokens, place, text = [], [], 0, text.rstrip()
    while place < len(text):
        if not (match := _TOKEN.match(text, place)):
            raise ValueError(f"cannot be read from {text[place:].strip()[:20]!r}")
        kind, place = str(match.lastgroup), match.end()
        token = match[kind]
        if kind == "word" and token.upper() in ("TRUE", "FALSE"):
            kind, token = "text", f"'{token.lower()}'"
        elif kind == "word" and token.upper() in _KEYWORDS:
            token = token.upper()
        elif kind in ("word", "quoted") and text[place:].lstrip().startswith("("):
            if (token := token.upper()) not in FUNCTIONS:
                raise ValueError(f"calls {token[:40]}, which is not one of {', '.join(FUNCTIONS)}")
        elif kind in ("word", "quoted"):
            kind = "input"
        kinds.append(kind)
        tokens.append(token)
    return kinds, tokens


def _check_size(kinds: list[str], tokens: list[str]) -> None:
    """Polars copies some operands, so work can double with each level, or each link of a chain."""
    if len(tokens) > MAX_SQL_TOKENS:
        raise ValueError(f"has more than {MAX_SQL_TOKENS} words and signs")
    depths = list(accumulate((each in ("(", "CASE")) - (each in (")", "END")) for each in tokens))
    if not tokens or min(depths) < 0 or depths[-1]:
        raise ValueError("is empty, or has a bracket or a CASE that is not closed")
    if max(depths) > MAX_SQL_DEPTH or tokens.count("BETWEEN") > MAX_SQL_DEPTH:
        raise ValueError(f"has more than {MAX_SQL_DEPTH} BETWEENs, or levels of brackets and CASE")
    shape = " ".join(
        "v" if k in ("text", "number") else t for k, t in zip(kinds, tokens, strict=True)
    )
    if re.search(r"\bIN\b(?! \( (- )?v( , (- )?v)* \))", shape):
        raise ValueError("has an IN that is not followed by a list of values, such as ('a', 'b')")


def _is_number(place: int, kinds: list[str], tokens: list[str]) -> bool:
    padded = ["", "", *tokens, ""]
    outer, before, _, after = padded[place : place + 4]
    if before in _ARITHMETIC or after in _ARITHMETIC or outer in _NUMERIC_FUNCTIONS:
        return True
    for step in (-1, 1):
        other = place + step
        while 0 <= other < len(tokens) and tokens[other] in _BETWEEN_OPERANDS:
            other += step
        if 0 <= other < len(tokens) and kinds[other] == "number":
            return True
    return False
