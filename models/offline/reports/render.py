"""The templates, with every value escaped unless it is `Markup`."""

from base64 import b64encode
from dataclasses import dataclass
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

TEMPLATES = Path(__file__).parent / "templates"


@cache
def environment(*more_templates: Path) -> Environment:
    """Templates in `more_templates` may extend `base.html`."""
    return Environment(
        loader=FileSystemLoader([*more_templates, TEMPLATES]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )


def render(template: str, /, **values: Any) -> Markup:
    return Markup(environment().get_template(template).render(values))


@dataclass(frozen=True)
class Script:
    """`digest` names it to a content security policy, under which no other script runs."""

    text: Markup
    digest: str


@cache
def chart_script() -> Script:
    """Plotly's own library, from its Python package, and the lines that call it."""
    from plotly.offline import get_plotlyjs

    text = f"{get_plotlyjs()}\n{(TEMPLATES / 'charts.js').read_text('utf-8')}"
    return Script(Markup(text), b64encode(sha256(text.encode()).digest()).decode())
