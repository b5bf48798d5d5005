# Durable Redis, the API and the worker. docs/install.md says how to train the first model.
x-intently: &intently
  build: .
  init: true
  restart: unless-stopped
  environment:
    INTENTLY_REDIS: redis://redis:6379
    INTENTLY_API_KEY: ${INTENTLY_API_KEY:?put a key in .env, as docs/install.md shows}
    INTENTLY_ADMIN_KEY: ${INTENTLY_ADMIN_KEY:?put a key in .env, as docs/install.md shows}
  volumes:
    - home:/data
  depends_on:
    redis:
      condition: service_healthy

services:
  api:
    <<: *intently
    stop_grace_period: 15s
    ports:
      - 127.0.0.1:8000:8000
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - import urllib.request as r; r.urlopen('http://127.0.0.1:8000/readyz')

  worker:
    <<: *intently
    command: worker

  redis:
    image: redis:7.2-alpine
    command: redis-server --appendonly yes --appendfsync always --maxmemory-policy noeviction
    restart: unless-stopped
    volumes:
      - redis:/data
    healthcheck:
      test: redis-cli ping | grep -q PONG
      interval: 2s

volumes:
  home:
  redis:
