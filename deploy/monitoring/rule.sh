#!/bin/sh
# Prints alerts.yml as a PrometheusRule: sh rule.sh | kubectl apply -n intently -f -
printf 'apiVersion: monitoring.coreos.com/v1\nkind: PrometheusRule\nmetadata: {name: intently}\nspec:\n'
sed 's/^./  &/' "$(dirname "$0")/alerts.yml"
