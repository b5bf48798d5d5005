# docs/runbook.md has each alert's remedy. The scrape job must be named intently.
groups:
  - name: intently
    rules:
      - alert: IntentlyDown
        expr: absent(up{job="intently"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations: {summary: No API server answers Prometheus.}

      - alert: IntentlyRedisDown
        expr: min(intently_redis_up) == 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "Redis does not answer, so lists fall back and writes are refused."}

      - alert: IntentlyWorkerMissing
        expr: max(intently_worker_up) == 0 and max(intently_redis_up) == 1
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "No worker runs, so posts are not archived and jobs wait."}

      - alert: IntentlyBacklog
        expr: max(intently_backlog / intently_backlog_limit) > 0.5
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "Posts that wait to be archived are over half their limit."}

      - alert: IntentlyErrors
        expr: >-
          sum(rate(intently_request_seconds_count{status=~"5..", route!~"/healthz|/readyz|/metrics"}[5m]))
          / sum(rate(intently_request_seconds_count{route!~"/healthz|/readyz|/metrics"}[5m])) > 0.01
        for: 5m
        labels: {severity: critical}
        annotations: {summary: Over 1% of requests get a 5xx answer.}

      - alert: IntentlySlow
        expr: >-
          histogram_quantile(0.99, sum by (le)
          (rate(intently_request_seconds_bucket{route=~".*/recommendations"}[5m]))) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations: {summary: Over 1% of recommendations take more than 250 ms.}

      - alert: IntentlyModelsDiffer
        expr: count(count by (version) (intently_model_info)) > 1
        for: 10m
        labels: {severity: warning}
        annotations: {summary: Replicas serve different models.}

      - alert: IntentlyModelOld
        expr: time() - max(intently_model_timestamp_seconds) > 7 * 86400
        for: 1h
        labels: {severity: warning}
        annotations: {summary: The live model is over a week old.}
