"""Work off the request path: archiving, backfill of Redis, the schedule, and jobs."""
