"""The simulated chain's items: names, prices, costs, shelf lives and ordering terms."""

from typing import NamedTuple

import numpy as np
import polars as pl


class Category(NamedTuple):
    department: str
    name: str
    shelf_life_days: tuple[int, int]
    price: float
    cutoff: str
    products: str


CATEGORIES = (
    Category("Produce", "Berries", (3, 5), 3.5, "16:00",
             "Strawberries,Blueberries,Raspberries,Blackberries"),
    Category("Dairy", "Milk", (7, 10), 1.6, "14:00",
             "Whole milk,Skimmed milk,Buttermilk,Single cream"),
    Category("Meat and fish", "Poultry", (4, 6), 6.0, "15:00",
             "Chicken breasts,Chicken thighs,Turkey mince,Chicken wings"),
    Category("Bakery", "Bread", (2, 3), 2.8, "16:00",
             "Sourdough loaf,Rye loaf,Ciabatta,Butter croissants"),
    Category("Produce", "Salads", (3, 6), 2.0, "16:00",
             "Baby spinach,Rocket,Romaine hearts,Cherry tomatoes"),
    Category("Deli", "Ready meals", (3, 5), 4.8, "15:00",
             "Beef lasagne,Chicken curry,Pasta salad,Vegetable quiche"),
    Category("Meat and fish", "Fish", (2, 4), 7.5, "15:00",
             "Salmon fillets,Cod loins,Rainbow trout,King prawns"),
    Category("Produce", "Vegetables", (5, 9), 1.8, "16:00",
             "Broccoli,Mushrooms,Asparagus,Green beans"),
    Category("Dairy", "Yoghurt and cheese", (8, 10), 2.2, "14:00",
             "Greek yoghurt,Mozzarella,Cottage cheese,Ricotta"),
    Category("Meat and fish", "Red meat", (3, 6), 7.0, "15:00",
             "Beef mince,Pork chops,Sirloin steak,Lamb cutlets"),
)  # fmt: skip
VARIANTS = ("", ", organic", ", family pack", ", premium", ", value", ", small pack")
CASE_SIZES = np.array([1, 2, 3, 4, 6, 8, 12, 24])
COST_SHARE = (0.45, 0.62)


def numbered(prefix: str, count: int) -> list[str]:
    """Ids that sort as their numbers do."""
    return [f"{prefix}{number:0{max(len(str(count)), 3)}}" for number in range(1, count + 1)]


def category_of(items: int) -> np.ndarray:
    return np.arange(items) % len(CATEGORIES)


def _name(index: int) -> str:
    place, category = divmod(index, len(CATEGORIES))
    products = CATEGORIES[category].products.split(",")
    place, product = divmod(place, len(products))
    series, variant = divmod(place, len(VARIANTS))
    return products[product] + VARIANTS[variant] + (f" no. {series + 1}" if series else "")


def trade_terms(rng: np.random.Generator, daily_units: np.ndarray) -> pl.DataFrame:
    """Terms for items that sell so many units a day in a typical store. `cost_share` is the
    unit cost over the regular price. A case holds at most half of what sells in a shelf life."""
    categories = [CATEGORIES[index] for index in category_of(len(daily_units))]
    shortest, longest = np.array([category.shelf_life_days for category in categories]).T
    life = rng.integers(shortest, longest + 1)
    largest_case = np.minimum(life / 2, 1) * daily_units * rng.uniform(0.4, 1, len(life))
    size = np.maximum(np.searchsorted(CASE_SIZES, largest_case, "right") - 1, 0)
    return pl.DataFrame(
        {
            "shelf_life_days": life,
            "case_size": CASE_SIZES[size].astype(float),
            "lead_time_days": np.ones(len(life), np.int64),
            "order_cutoff": [category.cutoff for category in categories],
            "cost_share": rng.uniform(*COST_SHARE, len(life)),
        }
    )


def assortment(rng: np.random.Generator, daily_units: np.ndarray) -> pl.DataFrame:
    """The catalog's item fields, and `regular_price`."""
    count = len(daily_units)
    categories = [CATEGORIES[index] for index in category_of(count)]
    price = np.array([category.price for category in categories]) * rng.lognormal(0, 0.2, count)
    names = pl.DataFrame(
        {
            "item_id": numbered("I", count),
            "name": [_name(index) for index in range(count)],
            "department": [category.department for category in categories],
            "category": [category.name for category in categories],
            "regular_price": (price.round(1) - 0.01).round(2),
        }
    )
    return (
        names.hstack(trade_terms(rng, daily_units))
        .with_columns(unit_cost=(pl.col("regular_price") * pl.col("cost_share")).round(2))
        .drop("cost_share")
    )
