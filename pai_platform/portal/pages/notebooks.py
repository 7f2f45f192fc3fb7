"""Starting JupyterLab or TensorBoard, and leading to it. The gateway serves it on its own port."""

import json
from http import HTTPStatus
from typing import Annotated, Any, Literal
from urllib.parse import quote

from fastapi import APIRouter, Query, Response

from pai_client import interactive
from pai_client.records import summary_from_json
from pai_formats.images import JUPYTER_IMAGE
from pai_platform.portal.failures import PageError
from pai_platform.portal.i18n import _
from pai_platform.portal.job_form import fresh_name
from pai_platform.portal.pages.submit import choices_of
from pai_platform.portal.rendering import link
from pai_platform.portal.visit import Member, Visit, redirect

router = APIRouter(prefix="/notebooks")

Kind = Literal["notebook", "tensorboard"]
TITLES = {"notebook": "JupyterLab", "tensorboard": "TensorBoard"}
DEFAULTS = {"image": JUPYTER_IMAGE, "gpus": "0", "cpus": "1", "memory": "2048", "idle": "1h"}


@router.get("")
async def show_notebooks(visit: Member, kind: Kind = "notebook", folder: str = "") -> Response:
    return await _page(visit, kind, DEFAULTS | {"folder": folder})


@router.post("")
async def start_notebook(visit: Member, kind: Kind = "notebook") -> Response:
    wished = DEFAULTS | {name: value.strip() for name, value in (await visit.form()).items()}
    name = fresh_name(kind)
    try:
        await visit.backend.call("POST", "/jobs", content=json.dumps(_job_file(name, kind, wished)))
    except PageError as failure:
        if failure.problems:  # Their lines are those of a file that the visitor has never seen.
            failure.message = "\n".join(f"{p.cause} {p.fix}" for p in failure.problems)
        return await _page(visit, kind, wished, failure)
    return redirect(link(f"/notebooks/{name}", open="true"))


@router.get("/{name}")
async def show_notebook(
    visit: Member, name: str, opens: Annotated[bool, Query(alias="open")] = False
) -> Response:
    """With `open`, it goes on to the notebook as soon as that answers."""
    if not name.strip("."):
        raise PageError(HTTPStatus.NOT_FOUND, _("There is no page at this address."))
    notebook = await visit.backend.call("GET", f"/notebooks/{quote(name, safe='')}")
    shown = _shown(visit, notebook)
    return visit.page("notebooks/opening.html", is_ready=notebook["isReady"], opens=opens, **shown)


async def _page(
    visit: Visit, kind: Kind, wished: dict[str, str], failure: PageError | None = None
) -> Response:
    notebooks = [_shown(visit, each) for each in await visit.backend.call("GET", "/notebooks")]
    values = {"kind": kind, "titles": TITLES, "wished": wished, "choices": await choices_of(visit)}
    return visit.page("notebooks/list.html", failure, notebooks=notebooks, **values)


def _shown(visit: Visit, notebook: dict[str, Any]) -> dict[str, Any]:
    return {
        "job": summary_from_json(notebook["job"]),
        "program": TITLES[notebook["kind"]],
        "address": notebook["path"] and visit.address_at(notebook["port"], notebook["path"]),
    }


def _job_file(name: str, kind: Kind, wished: dict[str, str]) -> dict[str, Any]:
    if kind == "notebook":
        program = interactive.notebook(base_path=f"/{name}")
    else:
        # The job starts in the home.
        program = interactive.tensorboard(wished.get("folder", "").removeprefix("~/") or ".")
    resources = {"cpu": wished["cpus"], "memoryMB": wished["memory"], "gpu": wished["gpus"]}
    role = {"dockerImage": "image", "resourcePerInstance": resources, "commands": program.commands}
    own = {"interactive": kind, "idleTimeout": wished["idle"], "pool": wished.get("pool")}
    return {
        "protocolVersion": 2,
        "name": name,
        "type": "job",
        "secrets": program.secrets,
        "prerequisites": [{"name": "image", "type": "dockerimage", "uri": wished["image"]}],
        "taskRoles": {"worker": role},
        "defaults": {"virtualCluster": wished.get("virtual_cluster")},
        "extras": {"paictl": own | {"env": program.variables}},
    }
