"""Render a self-contained HTML page. Everything is escaped unless a filter here says otherwise."""

from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from torchclinic.checks import html
from torchclinic.course.lesson_source import LessonSource


def render(template: str, **values: object) -> bytes:
    return _environment().get_template(template).render(**values).encode(errors="replace")


def title_of(source: LessonSource) -> str:
    """A lesson's first heading, or else the assignment's name."""
    cells = source.templates[0].cells if len(source.templates) == 1 else []
    firsts = (cell.source.partition("\n")[0] for cell in cells if cell.cell_type == "markdown")
    return next((line[2:].strip() for line in firsts if line.startswith("# ")), source.name)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("torchclinic.records"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "points": lambda number: f"{round(number, 2):g}",
        "markup": lambda text: Markup(html.markup(text)),
        "details": lambda result: Markup(html.details(result)),
    }
    return environment
