"""Fills the templates. Every value is escaped, and no template marks one as safe."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from urllib.parse import urlencode

from aiohttp import web
from jinja2 import Environment, PackageLoader, StrictUndefined

from phalanx.adapters.postgres.views_dashboard import MOST_COUNTED
from phalanx.formats.people import display
from phalanx.formats.people.advice import advice
from phalanx.model.pods.resources import untyped
from phalanx.views import shapes
from phalanx.views.log_links import log_link
from phalanx.views.reads import Row
from phalanx.views.shapes import node_of
from phalanx.web.keys import FORM_KEY, VISIT


def _link(path: str, **query: object) -> str:
    given = {name: value for name, value in query.items() if value not in (None, "", [])}
    return f"{path}?{urlencode(given, doseq=True)}" if given else path


def _percent(part: display.Number, whole: display.Number) -> str:
    return f"{min(100, 100 * float(part) / float(whole)) if whole else 0:.2f}%"


def _rows_of(queues: Sequence[Row], resource: str) -> list[Row]:
    return [queue["resources"][resource] for queue in queues if resource in queue["resources"]]


def _queue_scale(queues: Sequence[Row], resource: str) -> float:
    """What a whole bar stands for. A deep backlog runs off its end, and does not flatten the rest."""
    rows = _rows_of(queues, resource)
    firm = max((max(row["used"], row["min"], row["max"] or 0) for row in rows), default=0)
    wanted = max((row["used"] + row["pending"] for row in rows), default=0)
    return 1.05 * float(max(firm, min(wanted, 2 * firm)) or wanted)


def _brief_requests(amounts: Mapping[str, display.Number]) -> str:
    """For a list: with no vendors, and with each device once."""
    names = [name for name in display.in_order(amounts) if name == untyped(name)]
    return ", ".join(f"{display.amount(name, amounts[name])} {name.rpartition('/')[2]}" for name in names)


def _count(count: int, noun: str = "") -> str:
    number = f"{MOST_COUNTED:,}+" if count > MOST_COUNTED else f"{count:,}"
    return f"{number} {noun}{'s' * (count != 1)}" if noun else number


_TEMPLATES = Environment(
    loader=PackageLoader("phalanx.web"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    finalize=lambda value: "" if value is None else value,
)
_TEMPLATES.globals.update(
    advice=advice,
    amount=display.amount,
    asdict=asdict,
    brief_requests=_brief_requests,
    count=_count,
    node_of=node_of,
    duration=display.duration,
    limit_columns=shapes.limit_columns,
    link=_link,
    log_link=log_link,
    name_of=shapes.name_of,
    number=display.number,
    percent=_percent,
    progress_of=shapes.progress_of,
    queue_scale=_queue_scale,
    relative=display.relative,
    requests=display.requests,
    rows_of=_rows_of,
    run_seconds=shapes.run_seconds,
    starts_of=shapes.starts_of,
    conditions_of=shapes.conditions_of,
    task_counts=shapes.task_counts,
    timestamp=display.timestamp,
    window_cells=shapes.window_cells,
)


def render(request: web.Request, template: str, status: int = 200, **values: object) -> web.Response:
    visitor = request[VISIT].who.user if VISIT in request else None
    frame = {"section": request.path.split("/")[1], "visitor": visitor, "form_key": request.get(FORM_KEY)}
    page = _TEMPLATES.get_template(template).render(frame | values, is_live=request.method == "GET")
    return web.Response(text=page, status=status, content_type="text/html")
