"""The routes. Each turns a request into a call on the service."""

from intently.api.routes import health, items, lists, operations, users

ROUTES = [
    route for module in (lists, users, items, operations, health) for route in module.router.routes
]
