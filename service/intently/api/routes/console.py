"""Routes for the console's files."""

from fastapi import HTTPException, Response

from intently.api.calls import new_router
from intently.console import FILES, HEADERS, MEDIA_TYPES

router = new_router()


@router.get("/", include_in_schema=False)
async def get_page() -> Response:
    return _file("/")


@router.get("/console/{name}", include_in_schema=False)
async def get_file(name: str) -> Response:
    return _file(f"/console/{name}")


def _file(path: str) -> Response:
    if (file := FILES.get(path)) is None:
        raise HTTPException(404)
    return Response(file.read_bytes(), headers=HEADERS, media_type=MEDIA_TYPES[file.suffix])
