"""Request bodies as OpenPAI takes them: JSON, or a form with `a[0][b]=c` for what is nested."""

import json
import math
import re
from collections.abc import Callable, Coroutine
from typing import Any
from urllib.parse import parse_qsl

from fastapi import Request, Response
from fastapi.routing import APIRoute
from starlette.types import Message

from pai_platform.api import auditing
from pai_platform.errors import InvalidParametersError

FORM_START = re.compile(rb"[\w%\[\]]+=")
MAX_DEPTH = 20
MAX_FIELDS = 10_000
UNSTORABLE = re.compile("[\0\ud800-\udfff]")


class JsonOrFormRoute(APIRoute):
    """Hands FastAPI every body as JSON that PostgreSQL can store."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()
        if self.body_field is None:
            return handle
        model = self.body_field.field_info.annotation

        async def handle_as_json(request: Request) -> Response:
            decoded = decode(await request.body())
            auditing.note_body(model, decoded)
            body = json.dumps(decoded).encode()

            async def receive() -> Message:
                return {"type": "http.request", "body": body}

            headers = [pair for pair in request.scope["headers"] if pair[0] != b"content-type"]
            headers.append((b"content-type", b"application/json"))
            return await handle(Request({**request.scope, "headers": headers}, receive))

        return handle_as_json


def is_form(body: bytes) -> bool:
    return FORM_START.match(body) is not None


def decode(body: bytes) -> object:
    """Goes by the content, since `curl -d` calls JSON a form."""
    try:
        text = body.decode("utf-8-sig").strip()
        data = json.loads(text) if text.startswith(("{", "[", '"')) else _decode_form(text)
    except (ValueError, RecursionError) as error:
        raise InvalidParametersError(f"The body is neither JSON nor a form: {error}.") from None
    _check_storable(data, MAX_DEPTH)
    return data


def _decode_form(text: str) -> object:
    root: dict[str, Any] = {}
    for name, value in parse_qsl(text, True, errors="strict", max_num_fields=MAX_FIELDS):
        *parents, last = name.replace("]", "").split("[", MAX_DEPTH)
        node = root
        for key in parents:
            node = node.setdefault(key, {})
            if not isinstance(node, dict):
                raise ValueError(f"{key} is given both a value and parts")
        node[last or str(len(node))] = value
    return _with_lists(root) if root else root


def _with_lists(node: object) -> object:
    if not isinstance(node, dict):
        return node
    if all(key.isdecimal() for key in node):
        return [_with_lists(node[key]) for key in sorted(node, key=int)]
    return {key: _with_lists(value) for key, value in node.items()}


def _check_storable(value: object, depth_left: int) -> None:
    if depth_left < 0:
        raise InvalidParametersError(f"The body is nested more than {MAX_DEPTH} deep.")
    if isinstance(value, str) and UNSTORABLE.search(value):
        raise InvalidParametersError("The body holds a NUL or a broken character.")
    if isinstance(value, float) and not math.isfinite(value):
        raise InvalidParametersError("The body holds a number that is not finite.")
    if isinstance(value, dict | list):
        for part in [*value, *value.values()] if isinstance(value, dict) else value:
            _check_storable(part, depth_left - 1)
