# sh scripts/keys.sh && docker compose up. See docs/deploy.md.
x-service: &service
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: [no-new-privileges:true]
  logging: {driver: local} # Rotates, which the default driver does not.

x-environment: &environment
  INTENTLY_HOME: /data/home
  INTENTLY_HOST: 0.0.0.0
  INTENTLY_PORT: 8000
  INTENTLY_REDIS: redis://:${REDIS_PASSWORD:?run sh scripts/keys.sh}@redis:6379
  INTENTLY_API_KEY: ${INTENTLY_API_KEY:?run sh scripts/keys.sh}
  INTENTLY_ADMIN_KEY: ${INTENTLY_ADMIN_KEY:?run sh scripts/keys.sh}

x-intently: &intently
  <<: *service
  env_file: [{path: .env, required: false}]
  environment: *environment
  read_only: true
  tmpfs: [/tmp]
  volumes: [home:/data]
  stop_grace_period: 30s
  depends_on:
    redis: {condition: service_healthy}
    first-model: {condition: service_completed_successfully}

x-worker: &worker
  <<: *intently
  build: {context: ., target: train}
  command: [worker]
  healthcheck: {disable: true} # It has no port. The API's /healthz says whether one runs.
  volumes:
    - home:/data
    - type: bind
      source: ${IMPORT_DIR:-./deploy/import}
      target: /import
      read_only: true
      bind: {create_host_path: false} # A mistyped folder would be empty, and start the demo.

x-gpu: &gpu
  profiles: [gpu]
  build: {context: ., target: gpu}
  environment: {<<: *environment, INTENTLY_DEVICE: cuda}
  deploy:
    resources:
      reservations:
        devices: [{driver: nvidia, count: 1, capabilities: [gpu]}]

services:
  api:
    <<: *intently
    build: {context: ., target: serve}
    ports: ["${API_ADDRESS:-127.0.0.1:8000}:8000"]

  worker: *worker

  first-model:
    <<: *worker
    entrypoint: [tini, --, sh, /src/deploy/first-model.sh, /import]
    command: []
    restart: "no"
    depends_on: {}

  redis:
    <<: *service
    image: redis:7.2.11-alpine
    user: redis
    command: >-
      redis-server --appendonly yes --appendfsync always --maxmemory-policy noeviction
      --save "" --requirepass ${REDIS_PASSWORD}
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD}
    read_only: true
    volumes: [redis:/data]
    healthcheck:
      test: redis-cli ping | grep -q PONG
      interval: 2s
      start_period: 10m # It answers LOADING while it reads its file.

  api-gpu:
    <<: [*gpu, *intently]
    ports: ["${GPU_API_ADDRESS:-127.0.0.1:8001}:8000"]
    networks: {default: {aliases: [api]}} # So that Prometheus finds it.

  worker-gpu:
    <<: [*gpu, *worker]

  prometheus:
    <<: *service
    profiles: [monitoring]
    image: prom/prometheus:v3.5.0
    ports: [127.0.0.1:9090:9090]
    secrets: [admin_key]
    volumes:
      - ./deploy/monitoring/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./deploy/monitoring/alerts.yml:/etc/prometheus/alerts.yml:ro
      - prometheus:/prometheus

  grafana:
    <<: *service
    profiles: [monitoring]
    image: grafana/grafana:12.1.1
    ports: [127.0.0.1:3000:3000]
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?run sh scripts/keys.sh}
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    volumes:
      - ./deploy/monitoring/grafana-source.yml:/etc/grafana/provisioning/datasources/intently.yml:ro
      - ./deploy/monitoring/grafana-folder.yml:/etc/grafana/provisioning/dashboards/intently.yml:ro
      - ./deploy/monitoring/dashboard.json:/etc/grafana/dashboards/intently.json:ro
      - grafana:/var/lib/grafana

secrets:
  admin_key: {environment: INTENTLY_ADMIN_KEY}

volumes:
  home:
  redis:
  prometheus:
  grafana:
