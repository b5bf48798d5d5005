"""The HTTP routes, in the order of matching. Their docstrings go into the OpenAPI document."""

from intently.api.routes import console, health, items, lists, operations, overview, users

ROUTES = [
    *lists.router.routes,
    *users.router.routes,
    *items.router.routes,
    *overview.router.routes,
    *operations.body_router.routes,
    *operations.router.routes,
    *health.router.routes,
    *console.router.routes,
]
