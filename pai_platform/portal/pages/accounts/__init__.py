"""Users and groups, for admins."""

from fastapi import APIRouter

from pai_platform.portal.pages.accounts import groups, importing, users

router = APIRouter()
for _part in (users, importing, groups):
    router.include_router(_part.router)
