#!/bin/sh
# Checks the deployment files with their own tools, none of which needs a container engine:
# Compose ($COMPOSE), kubectl, promtool, actionlint and shellcheck. replay.py checks the images.
set -eu
cd "$(dirname "$0")/.."
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

sh scripts/keys.sh "$scratch/keys" >/dev/null
${COMPOSE:-docker compose} --env-file "$scratch/keys" --profile '*' config --quiet

for folder in deploy/kubernetes/base deploy/kubernetes/overlays/*; do
    kubectl kustomize "$folder" >/dev/null
done

promtool check config --syntax-only deploy/monitoring/prometheus.yml
promtool check rules deploy/monitoring/alerts.yml
promtool test rules deploy/monitoring/alerts-test.yml
# The dashboard's queries, as rules.
python3 - >"$scratch/queries.yml" <<'PYTHON'
import json

panels = json.load(open("deploy/monitoring/dashboard.json"))["panels"]
queries = [each["expr"].replace("$__rate_interval", "1m") for p in panels for each in p["targets"]]
rules = [{"record": f"query{n}", "expr": query} for n, query in enumerate(queries)]
print(json.dumps({"groups": [{"name": "dashboard", "rules": rules}]}))
PYTHON
promtool check rules "$scratch/queries.yml"

actionlint .github/workflows/*.yml
shellcheck deploy/*.sh deploy/*/*.sh scripts/gpu.sh scripts/keys.sh
echo "The deployment files pass."
