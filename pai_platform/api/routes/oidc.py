"""Signing in through an OpenID Connect provider: the code flow, with PKCE, state and a nonce."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlencode

import httpx
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.starlette_client import OAuth
from fastapi import FastAPI, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse, RedirectResponse
from joserfc.errors import JoseError
from starlette.datastructures import URL
from starlette.middleware.sessions import SessionMiddleware

from pai_platform import accounts, jobs
from pai_platform.accounts.external import Identity
from pai_platform.api import auditing
from pai_platform.api.dependencies import AddressDep, DatabaseDep, LimiterDep, SettingsDep
from pai_platform.api.routes.logins import DEFAULT_LOGIN_SECONDS, Login
from pai_platform.api.wire import new_router
from pai_platform.errors import InvalidParametersError, UnauthorizedUserError, UnavailableError
from pai_platform.settings import Oidc, Settings
from pai_platform.store import Database

logger = logging.getLogger(__name__)

router = new_router("logins")

RETURN_PATH = "api/v2/authn/oidc/return"
SIGN_IN_SECONDS = 600


def install(app: FastAPI, settings: Settings, oidc: Oidc) -> None:
    app.state.oidc = OAuth().register(
        "provider",
        client_id=oidc.client_id,
        client_secret=oidc.client_secret.get_secret_value(),
        server_metadata_url=f"{oidc.issuer.rstrip('/')}/.well-known/openid-configuration",
        client_kwargs={"scope": oidc.scopes, "code_challenge_method": "S256", "timeout": 5},
    )
    # The cookie only carries a sign-in from its start to its end. It never stands for a user.
    app.add_middleware(
        SessionMiddleware,
        secret_key=accounts.tokens.signing_key(settings, "sign-in cookie").hex(),
        session_cookie="pai-sign-in",
        max_age=SIGN_IN_SECONDS,
        https_only=settings.tls is not None,
    )
    for version in ("v1", "v2"):
        app.include_router(router, prefix=f"/api/{version}/authn/oidc")


@router.get("/login", status_code=302)
async def start_sign_in(
    request: Request,
    settings: SettingsDep,
    limiter: LimiterDep,
    address: AddressDep,
    redirect_uri: str = "",
) -> Response:
    """Ends at `redirect_uri#token=...&user=...&admin=...`, or without one answers as a login."""
    limiter.count_request(address)
    if redirect_uri:
        _require_own_page(request, settings, redirect_uri)
    request.session.clear()
    request.session["destination"] = redirect_uri
    with _talking_to_provider():
        back_here = f"{request.base_url}{RETURN_PATH}"
        response: Response = await request.app.state.oidc.authorize_redirect(request, back_here)
    return response


@router.get("/return", response_model=Login)
async def finish_sign_in(
    request: Request, database: DatabaseDep, settings: SettingsDep
) -> Response:
    """Where the provider sends the browser back to."""
    provider = request.app.state.oidc
    auditing.note_login("", by="OIDC")
    with _talking_to_provider():
        grant = await provider.authorize_access_token(request)
        claims = grant.get("userinfo")
        if not claims:
            raise UnauthorizedUserError("The provider sent no ID token. Is `openid` in the scopes?")
        # Many providers keep the profile out of the ID token.
        if provider.server_metadata.get("userinfo_endpoint"):
            profile = await provider.userinfo(token=grant)
            claims = {**profile, **claims} if profile.get("sub") == claims["sub"] else claims
    login = await run_in_threadpool(_log_in, database, settings, claims)

    destination = request.session.get("destination")
    request.session.clear()
    if not destination:
        return JSONResponse(login.model_dump(), headers={"Cache-Control": "no-store"})
    # A fragment stays in the browser, and so out of every server's log.
    fragment = {"token": login.token, "user": login.user, "admin": str(login.admin).lower()}
    return RedirectResponse(URL(destination).replace(fragment=urlencode(fragment)), 302)


@router.get("/logout", status_code=302)
async def sign_out(request: Request, settings: SettingsDep) -> Response:
    """Ends the session at the provider. `DELETE /authn/basic/logout` ends the one here."""
    with _talking_to_provider():
        metadata = await request.app.state.oidc.load_server_metadata()
    portal = request.url.replace(port=settings.portal_port, path="/", query="")
    return RedirectResponse(metadata.get("end_session_endpoint") or portal, 302)


def _require_own_page(request: Request, settings: Settings, destination: str) -> None:
    """The page will be handed a token."""
    here = request.url.replace(path="/", query="")
    origins = (str(here), str(here.replace(port=settings.portal_port)))
    if not destination.startswith(origins):
        raise InvalidParametersError(f"redirect_uri must start with {' or '.join(origins)}")


def _log_in(database: Database, settings: Settings, claims: Mapping[str, Any]) -> Login:
    assert settings.oidc is not None
    groups = claims.get(settings.oidc.groups_claim) or []
    identity = Identity(
        subject=f"{claims['iss']} {claims['sub']}",
        username=str(claims.get(settings.oidc.username_claim, "")),
        email=str(claims.get("email", "")),
        groups=[groups] if isinstance(groups, str) else groups,
    )
    auditing.note_login(identity.username)
    owns_jobs = jobs.count_jobs(database, jobs.JobQuery(usernames=(identity.username,))) > 0
    user = accounts.external.sign_in(database, settings, identity, name_owns_jobs=owns_jobs)
    auditing.note_login(user.name)
    token = accounts.tokens.issue_login(database, settings, user.name, DEFAULT_LOGIN_SECONDS)
    return Login(token=token, user=user.name, admin=user.is_admin)


@contextmanager
def _talking_to_provider() -> Iterator[None]:
    try:
        yield
    except (AuthlibBaseError, JoseError) as error:
        raise UnauthorizedUserError(f"The sign-in failed ({error}). Start it again.") from None
    except (httpx.HTTPError, ValueError) as error:
        logger.warning("The OIDC provider is unavailable: %r", error)
        raise UnavailableError(
            "The sign-in provider is not answering. An admin should check its issuer address."
        ) from None
