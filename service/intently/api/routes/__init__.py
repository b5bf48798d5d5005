"""The routes. Each turns a request into a call on the service."""

from intently.api.routes import console, health, items, lists, operations, overview, users

ROUTES = [
    route
    for module in (lists, users, items, overview, operations, health, console)
    for route in module.router.routes
]
