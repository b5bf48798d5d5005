# promtool test rules alerts-test.yml
rule_files: [alerts.yml]
tests:
  - name: a sound service raises nothing, even while a new replica is not ready
    interval: 1m
    input_series:
      - {series: 'up{job="intently", instance="a"}', values: 1x90}
      - {series: 'up{job="intently", instance="b"}', values: 0x90}
      - {series: intently_redis_up, values: 1x90}
      - {series: intently_worker_up, values: 1x90}
      - {series: intently_backlog, values: 5x90}
      - {series: intently_backlog_limit, values: 100x90}
      - {series: 'intently_request_seconds_count{route="/v1/events", status="200"}', values: 0+9x90}
      - {series: 'intently_request_seconds_count{route="/readyz", status="503"}', values: 0+9x90}
      - {series: 'intently_request_seconds_bucket{route="/v1/recommendations", le="0.1"}', values: 0+9x90}
      - {series: 'intently_request_seconds_bucket{route="/v1/recommendations", le="+Inf"}', values: 0+9x90}
      - {series: 'intently_model_info{version="1", instance="a"}', values: 1x90}
      - {series: 'intently_model_info{version="1", instance="b"}', values: 1x90}
      - {series: intently_model_timestamp_seconds, values: 0x90}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 80m, exp_samples: []}

  - name: an outage of Redis is not blamed on the worker
    interval: 1m
    input_series:
      - {series: 'up{job="intently"}', values: 1x9}
      - {series: intently_redis_up, values: 0x9}
      - {series: intently_worker_up, values: 0x9}
    promql_expr_test:
      - expr: &firing count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 8m
        exp_samples: [{labels: '{alertname="IntentlyRedisDown"}', value: 1}]

  - name: every other alert fires
    interval: 1m
    input_series:
      - {series: 'up{job="intently"}', values: 0x90}
      - {series: intently_redis_up, values: 1x90}
      - {series: intently_worker_up, values: 0x90}
      - {series: intently_backlog, values: 60x90}
      - {series: intently_backlog_limit, values: 100x90}
      - {series: 'intently_request_seconds_count{route="other", status="503"}', values: 0+9x90}
      - {series: 'intently_request_seconds_bucket{route="/v1/recommendations", le="1"}', values: 0+9x90}
      - {series: 'intently_request_seconds_bucket{route="/v1/recommendations", le="+Inf"}', values: 0+9x90}
      - {series: 'intently_model_info{version="1"}', values: 1x90}
      - {series: 'intently_model_info{version="2"}', values: 1x90}
      - {series: intently_model_timestamp_seconds, values: -700000x90}
    promql_expr_test:
      - expr: *firing
        eval_time: 80m
        exp_samples:
          - {labels: '{alertname="IntentlyDown"}', value: 1}
          - {labels: '{alertname="IntentlyWorkerMissing"}', value: 1}
          - {labels: '{alertname="IntentlyBacklog"}', value: 1}
          - {labels: '{alertname="IntentlyErrors"}', value: 1}
          - {labels: '{alertname="IntentlySlow"}', value: 1}
          - {labels: '{alertname="IntentlyModelsDiffer"}', value: 1}
          - {labels: '{alertname="IntentlyModelOld"}', value: 1}
