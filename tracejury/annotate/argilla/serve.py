"""The Argilla process: `python serve.py HOST PORT`, run by the server's own Python.

It imports nothing of tracejury, which that Python does not have.
"""

import asyncio
import os
import sys
from types import SimpleNamespace
from typing import Any

# Argilla's page would otherwise wait for fonts from Google.
_OFFLINE = (
    "Content-Security-Policy",
    "default-src 'self' 'unsafe-inline' 'unsafe-eval' data: blob:",
)


def main(host: str, port: int) -> None:
    import uvicorn
    from argilla_server.cli.database.migrate import migrate_db

    _mend_the_index()
    migrate_db("head")
    asyncio.run(_prepare())
    uvicorn.run("argilla_server:app", host=host, port=port, access_log=False, headers=[_OFFLINE])


def _mend_the_index() -> None:
    from argilla_server.search_engine.opensearch import OpenSearchEngine

    index_settings = OpenSearchEngine._configure_index_settings
    index_response = OpenSearchEngine._map_record_response_to_es

    def without_knn(engine: object) -> dict[str, object]:
        """conda-forge's OpenSearch has no k-NN plugin, and refuses its setting."""
        return {key: value for key, value in index_settings(engine).items() if key != "index.knn"}

    def with_values(response: Any) -> Any:
        """Argilla stores a discard that has no values, and then cannot index it."""
        kept = {name: getattr(response, name) for name in ("id", "status", "user_id")}
        return index_response(SimpleNamespace(**kept, values=response.values or {}))

    OpenSearchEngine._configure_index_settings = without_knn
    OpenSearchEngine._map_record_response_to_es = staticmethod(with_values)


async def _prepare() -> None:
    from argilla_server.cli.search_engine.reindex import Reindexer
    from argilla_server.database import AsyncSessionLocal, async_engine
    from argilla_server.search_engine import get_search_engine

    async with AsyncSessionLocal() as db:
        await _set_owner(db)
        async for engine in get_search_engine():
            while not await engine.ping():
                await asyncio.sleep(0.5)
            await engine.client.cluster.health(wait_for_status="yellow")
            async for dataset in Reindexer.reindex_datasets(db, engine):
                async for _ in Reindexer.reindex_dataset_records(db, engine, dataset):
                    pass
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
