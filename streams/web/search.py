"""Finds items by id or name, whatever the case, accents or spacing."""

from typing import Any

import polars as pl

from shelfcast.streams.web.paging import Paged
from shelfcast.streams.web.view import IN_STORE, Scope, View

# Items that the catalog lacks are found too, by their ids.
_ITEMS = f"""
SELECT item_id, name, department, stores
FROM (
    SELECT item_id, count() AS stores FROM latest_recommendations WHERE {IN_STORE} GROUP BY item_id
) AS r
LEFT JOIN (SELECT item_id, name, department FROM items) AS i USING item_id
"""
# Letters that Unicode does not take apart.
_LETTERS = {
    "ß": "ss",
    "æ": "ae",
    "œ": "oe",
    "ø": "o",
    "ł": "l",
    "đ": "d",
    "ς": "\u03c3",
    "\u0131": "i",
}


def _words(text: pl.Expr) -> pl.Expr:
    """Plain words, each with a space on both sides."""
    bare = text.str.normalize("NFKD").str.to_lowercase().str.replace_all(r"\p{M}", "")
    spaced = pl.lit(" ") + bare.str.replace_many(_LETTERS) + " "
    return spaced.str.replace_all(r"[^\p{L}\p{N}]+", " ")


def _items(scope: Scope) -> pl.DataFrame:
    return (
        scope.frame(_ITEMS)
        .with_columns(
            id_words=_words(pl.col("item_id")), words=_words(pl.col("name").fill_null(""))
        )
        .with_columns(pl.col("id_words", "words").str.replace_all(" ", "").name.suffix("_joined"))
    )


def matches(items: pl.DataFrame, query: str) -> pl.DataFrame:
    """Exact matches, then whole words, then the starts of words, then any part."""
    wanted: str = pl.select(_words(pl.lit(query))).item()
    joined, parts = wanted.replace(" ", ""), wanted.split()
    words, run = pl.col("words") + pl.col("id_words"), pl.col("words_joined", "id_words_joined")

    def has_all(form: str) -> pl.Expr:
        return pl.all_horizontal(words.str.contains(form.format(p), literal=True) for p in parts)

    tests = [pl.col("item_id") == query.strip()]
    if parts:
        inside = pl.any_horizontal(run.str.contains(joined, literal=True))
        tests += [pl.any_horizontal(run == joined), has_all(" {} "), has_all(" {}"), inside]
        tests.append(has_all("{}"))
    rank = pl.coalesce(pl.when(test).then(place) for place, test in enumerate(tests))
    label = pl.coalesce("name", "item_id")
    found = items.with_columns(rank=rank).drop_nulls("rank")
    return found.sort("rank", label.str.len_chars(), label, "item_id")


def search_page(view: View) -> dict[str, Any]:
    found = matches(view.summed(_items), view.selection.q)
    return {"found": Paged.of(found, view.selection.page)}
