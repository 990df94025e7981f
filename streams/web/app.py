"""The page's addresses, and what each answers."""

import gzip
import secrets
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any
from urllib.parse import quote

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, RedirectResponse, Response
from starlette.routing import Route

from shelfcast.models.offline.reports.render import chart_script, environment
from shelfcast.schemas.errors import ShelfcastError
from shelfcast.streams.kafka.clients import KafkaUnavailableError
from shelfcast.streams.warehouse.client import WarehouseUnavailable
from shelfcast.streams.warehouse.explanation import day_label
from shelfcast.streams.web.access import NAME_COOKIE, TOKEN_COOKIE, Access, Forbidden
from shelfcast.streams.web.entering import enter
from shelfcast.streams.web.feeds import alerts_page, feeds_page
from shelfcast.streams.web.forms import BadForm, event_of, is_surprising
from shelfcast.streams.web.holds import today_page
from shelfcast.streams.web.kept import NotYet
from shelfcast.streams.web.order import item_page, order_page, sent_decision
from shelfcast.streams.web.promotions import promotions_page
from shelfcast.streams.web.results import results_page
from shelfcast.streams.web.search import search_page
from shelfcast.streams.web.selection import Selection
from shelfcast.streams.web.sheet import sheet_file, sheet_page
from shelfcast.streams.web.source import Source
from shelfcast.streams.web.stock import stock_page
from shelfcast.streams.web.view import Elsewhere, Nothing, View, duration_label

# Each address with its template, and what fills that.
PAGES: dict[str, tuple[str, Callable[[View], dict[str, Any]]]] = {
    "/": ("today", today_page),
    "/sheet": ("sheet", sheet_page),
    "/sheet/print": ("sheet", sheet_page),
    "/stock": ("stock", stock_page),
    "/promotions": ("promotions", promotions_page),
    "/results": ("results", results_page),
    "/feeds": ("feeds", feeds_page),
    "/alerts": ("alerts", alerts_page),
    "/find": ("find", search_page),
    "/item": ("item", item_page),
    "/order": ("order", order_page),
}
_FOLDER = Path(__file__).parent / "templates"
_HEADERS = {
    "Content-Security-Policy": "frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}
_MAX_FORM_BYTES = 32_768


def build_app(source: Source, access: Access) -> Starlette:
    async def guard(request: Request, answer: Callable[[Request], Awaitable[Response]]) -> Response:
        request.state.token = request.cookies.get(TOKEN_COOKIE) or secrets.token_urlsafe(24)
        try:
            access.check_host(request)
            response = await answer(request)
        except (ShelfcastError, Nothing, NotYet, Elsewhere) as error:
            response = _explained(request, error)
        if access.write and TOKEN_COOKIE not in request.cookies:
            response.set_cookie(TOKEN_COOKIE, request.state.token, httponly=True)
        for name, value in _HEADERS.items():
            response.headers.setdefault(name, value)
        return response

    routes = [
        *(Route(path, partial(_page, source, access)) for path in PAGES),
        Route("/sheet.{suffix}", partial(_download, source)),
        Route("/enter", partial(_enter, source, access), methods=["POST"]),
        Route("/charts.js", _charts),
        Route("/print.js", lambda _: Response("print()", media_type="text/javascript")),
        Route("/healthz", lambda _: PlainTextResponse("ok\n")),
    ]
    middleware = [Middleware(BaseHTTPMiddleware, dispatch=guard)]
    return Starlette(routes=routes, middleware=middleware, exception_handlers={404: _not_found})


def _html(template: str, values: dict[str, Any], status: int = 200) -> Response:
    page = environment(_FOLDER).get_template(f"{template}.html")
    return HTMLResponse(page.render(values, day_label=day_label, duration=duration_label), status)


def _notice(status: int, title: str, text: str, retry_seconds: int = 0) -> Response:
    response = _html("notice", {"title": title, "subtitle": text}, status)
    if retry_seconds:
        response.headers["Refresh"] = str(retry_seconds)
    return response


def _not_found(request: Request, error: Exception) -> Response:
    return _notice(404, "No such page", "The first page links to all the others.")


def _explained(request: Request, error: Exception) -> Response:
    text = str(error)
    match error:
        case Elsewhere():
            return RedirectResponse(text, 303)
        case Nothing():
            return _notice(200, *error.args)
        case NotYet():
            text = "The first sums over all stores take a moment. This page reloads by itself."
            return _notice(202, "Adding up the chain", text, retry_seconds=2)
        case Forbidden():
            return _notice(403, "Not allowed", text)
        case BadForm():
            return _notice(400, "Nothing was entered", text)
        case KafkaUnavailableError():
            return _notice(503, "Not confirmed", f"{text} Sending the same form again is safe.")
        case _ if request.method == "POST":
            return _notice(503, "Not entered", text)
        case WarehouseUnavailable():
            return _notice(503, "Waiting for the database", text, retry_seconds=5)
    return _notice(500, "Cannot show the page", text)


def _page(source: Source, access: Access, request: Request) -> Response:
    selection = Selection.parse(request.url.path, request.url.query)
    if selection.path == "/" and selection.item:
        raise Elsewhere(selection.link(path="/order"))
    template, build = PAGES[selection.path]
    user = None
    with suppress(Forbidden):
        user = access.writer(request)
    with source.open() as warehouse:
        view = View(source, warehouse, selection)
        values = build(view)
        sent = sent_decision(view) if selection.sent else None
    frame = {"view": view, "selection": selection, "sent": sent}
    frame |= {"title": f"Store {selection.store}" if selection.store else "All stores"}
    frame |= {"user": user, "is_signed_in": bool(access.user_header), "can_write": user is not None}
    frame |= {"token": request.state.token, "nonce": secrets.token_urlsafe(12)}
    return _html(template, {**frame, **values, "script": chart_script().digest})


def _download(source: Source, request: Request) -> Response:
    with source.open() as warehouse:
        view = View(source, warehouse, Selection.parse("/sheet", request.url.query))
        file = sheet_file(view, request.path_params["suffix"])
    if file is None:
        raise HTTPException(404)
    name, content = file
    disposition = {"Content-Disposition": f"attachment; filename*=UTF-8''{quote(name, safe='')}"}
    return Response(content, headers=disposition, media_type="application/octet-stream")


@cache
def _compressed_charts() -> bytes:
    return gzip.compress(chart_script().text.encode(), 4)


def _charts(request: Request) -> Response:
    """Its address holds its digest, so a browser fetches it once."""
    headers = {"Cache-Control": "private, max-age=31536000, immutable", "Vary": "Accept-Encoding"}
    if "gzip" not in request.headers.get("accept-encoding", ""):
        return Response(chart_script().text, 200, headers, "text/javascript")
    headers["Content-Encoding"] = "gzip"
    return Response(_compressed_charts(), 200, headers, "text/javascript")


async def _enter(source: Source, access: Access, request: Request) -> Response:
    user = access.writer(request)
    size = request.headers.get("content-length", "")
    if not size.isdecimal() or int(size) > _MAX_FORM_BYTES:
        raise BadForm(f"A form holds at most {_MAX_FORM_BYTES:,} bytes, and states its length.")
    form = {name: str(value) for name, value in (await request.form(max_files=0)).items()}
    access.check_form(request, form.get("token", ""))
    path, _, query = form.get("back", "").partition("?")
    back = Selection.parse(path if path in PAGES else "/", query)
    if form.get("action") == "forget":
        response = RedirectResponse(back.link(page=back.page), 303)
        response.delete_cookie(NAME_COOKIE)
        return response

    user = user or form.get("user", "").strip()
    event = event_of(form, user or "?")
    is_unsure = is_surprising(form, event) and "sure" not in form
    if is_unsure or not user:
        asked = {"form": form, "event": event, "user": user, "is_unsure": is_unsure}
        return _html("confirm", {**asked, "back": back.link(page=back.page)})
    await run_in_threadpool(enter, source, event)
    sent = event["event_id"] if event["type"] == "decision" else "count"
    response = RedirectResponse(back.link(page=back.page, sent=sent), 303)
    if not access.user_header:
        response.set_cookie(NAME_COOKIE, quote(user), httponly=True)
    return response


def warm_up(source: Source) -> None:
    """Compiles the templates and makes a large chain's first sums, before a reader comes."""
    for template, _ in PAGES.values():
        environment(_FOLDER).get_template(f"{template}.html")
    _compressed_charts()
    waiting = ["/", "/find", "/stock"]
    while waiting:
        try:
            with suppress(ShelfcastError, Nothing), source.open() as warehouse:
                PAGES[waiting[0]][1](View(source, warehouse, Selection(waiting[0])))
            waiting.pop(0)
        except NotYet:
            time.sleep(1)
