"""The page over HTTP: its files, its requests, and who may make them."""

import ipaddress
import json
import re
import sqlite3
from collections.abc import Collection
from contextlib import nullcontext
from importlib import resources
from pathlib import Path

from pydantic import ValidationError
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from tracejury.annotate.review.adjudication import OutdatedError
from tracejury.annotate.review.submissions import ConflictError
from tracejury.annotate.review.viewer import ForbiddenError
from tracejury.core.errors import InputError, MachineryError
from tracejury.core.hints import spelled_by
from tracejury.core.progress import log
from tracejury.core.workspace import Workspace
from tracejury.web.context import RequestContext, Site
from tracejury.web.other_tabs import StaleFormError
from tracejury.web.page_hints import on_the_page
from tracejury.web.routes import ROUTES
from tracejury.web.views import Json

_MOST_BYTES = 1_000_000
_MOVED = "The server now shows another batch, or this one was withdrawn. Reload the page."
_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([a-z0-9._-]+))(?::[0-9]{1,5})?")
_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'; trusted-types 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}


def is_ours(host: str, names: Collection[str]) -> bool:
    """Whether a Host header can mean this server, on any port, since a tunnel may change it.

    Another site can point a name of its own at this machine, and cannot do that with an address.
    With no `names`, the server is on loopback, and so must the address be.
    """
    match = _HOST.fullmatch(host.lower())
    if match is None:
        return False
    name = match[1] or match[2]
    try:
        return ipaddress.ip_address(name).is_loopback or bool(names)
    except ValueError:
        return name == "localhost" or name in names


def make_app(site: Site, names: Collection[str] = ()) -> Starlette:
    folder = resources.files("tracejury.web") / "static"
    files = {f.name: f.read_bytes() for f in folder.iterdir() if Path(f.name).suffix in _TYPES}

    def refusal(request: Request) -> Response | None:
        host = request.headers.get("host", "")
        if not is_ours(host, names):
            return _error(403, "This server does not answer to that name; use the link's address.")
        if request.headers.get("origin", f"http://{host}") != f"http://{host}":
            return _error(403, "This request came from another site.")
        return None

    async def file(request: Request) -> Response:
        name = request.path_params["name"] or "index.html"
        if name not in files:
            return refusal(request) or _error(404, "There is no such page.")
        return refusal(request) or Response(files[name], 200, _HEADERS, _TYPES[Path(name).suffix])

    async def api(request: Request) -> Response:
        if refused := refusal(request):
            return refused
        body = b""
        try:
            async for chunk in request.stream():
                if len(body := body + chunk) > _MOST_BYTES:
                    return _error(413, "This request is too large.")
        except ClientDisconnect:
            return _error(400, "This request was cut short.")
        return await run_in_threadpool(_answer, site, request, body)

    routes = [Route("/api/{name}", api, methods=["POST"]), Route("/{name:path}", file)]
    return Starlette(routes=routes)


def _answer(site: Site, request: Request, body: bytes) -> Response:
    """On a connection of its own, so that a slow search holds up nobody else.

    The reply is made after the commit: what the browser calls saved is in the store.
    """
    name = request.path_params["name"]
    try:
        with Workspace(site.path) as workspace:
            store = workspace.store
            token = request.headers.get("authorization", "").removeprefix("Bearer ")
            person = store.links.holder(token)
            if person is None:
                return _error(401, "This link is not valid, or was revoked. Ask for a new one.")
            if name not in ROUTES:
                return _error(404, "There is no such request.")
            route, batch = ROUTES[name], request.headers.get("x-batch", "")
            if not (person.lead or route.annotators):
                return _error(403, "Only a lead can do this.")
            context = RequestContext(
                site, workspace, person, batch, request.headers.get("x-rubric", "")
            )
            if name != "start" and batch not in ("", context.batch and context.batch.name):
                return _error(409, _MOVED)
            message = route.shape.model_validate_json(body)
            store.copies.catch_up()
            with spelled_by(on_the_page), store.transaction() if route.locks else nullcontext():
                result = route.work(context, message)
    except ValidationError as error:
        first = error.errors()[0]
        return _error(400, f"{'.'.join(map(str, first['loc'])) or 'The request'}: {first['msg']}")
    except StaleFormError as error:
        return _json(409, {"error": str(error), **error.news})
    except OutdatedError as error:
        return _json(409, {"error": str(error), "outdated": True})
    except ConflictError as error:
        return _json(409, {"error": str(error), "basis": error.basis})
    except InputError as error:
        return _error(403 if isinstance(error, ForbiddenError) else 400, str(error))
    except (MachineryError, sqlite3.DatabaseError) as error:
        log.warning("the store failed: %s", error)
        return _error(503, f"The store failed ({error}). What was saved before is intact.")
    return _json(200, result)


def _json(status: int, value: Json) -> Response:
    return Response(json.dumps(value), status, _HEADERS, "application/json")


def _error(status: int, message: str) -> Response:
    return _json(status, {"error": message})
