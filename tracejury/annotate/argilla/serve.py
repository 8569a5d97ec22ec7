"""The Argilla process: `python serve.py HOST PORT`, run by the server's own Python.

It imports nothing of tracejury, which that Python does not have.
"""

import asyncio
import os
import sys
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any

# Argilla's page would otherwise wait for fonts from Google.
_OFFLINE = (
    "Content-Security-Policy",
    "default-src 'self' 'unsafe-inline' 'unsafe-eval' data: blob:",
)


def main(host: str, port: int) -> None:
    import uvicorn
    from argilla_server.cli.database.migrate import migrate_db

    _register_search_engine()
    migrate_db("head")
    asyncio.run(_prepare())
    uvicorn.run("argilla_server:app", host=host, port=port, access_log=False, headers=[_OFFLINE])


def _register_search_engine() -> None:
    spec = spec_from_file_location("search_engine", Path(__file__).with_name("search_engine.py"))
    if spec and spec.loader:
        spec.loader.exec_module(module_from_spec(spec))


async def _prepare() -> None:
    from argilla_server.database import AsyncSessionLocal, async_engine

    async with AsyncSessionLocal() as db:
        await _set_owner(db)
    await async_engine.dispose()  # its connections belong to this event loop


async def _set_owner(db: Any) -> None:
    """Argilla's own command for this takes the key as an argument, and prints it."""
    from argilla_server.contexts.accounts import hash_password
    from argilla_server.models import User, UserRole

    name = os.environ["OWNER_NAME"]
    access = {
        "api_key": os.environ["OWNER_API_KEY"],
        "password_hash": hash_password(os.environ["OWNER_PASSWORD"]),
    }
    if owner := await User.get_by(db, username=name):
        await owner.update(db, **access)
    else:
        await User.create(db, first_name=name, username=name, role=UserRole.owner, **access)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
