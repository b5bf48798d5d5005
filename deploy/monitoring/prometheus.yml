global: {scrape_interval: 15s, evaluation_interval: 15s}
rule_files: [alerts.yml]
scrape_configs:
  - job_name: intently
    authorization: {credentials_file: /run/secrets/admin_key}
    dns_sd_configs: [{names: [api.], type: A, port: 8000}] # Each container of that name.
