#!/bin/sh
# Adds the keys and passwords that .env lacks, for Compose and Kubernetes: keys.sh [FILE]
set -eu
file=${1:-$(dirname "$0")/../.env}
touch "$file"
chmod 600 "$file"
[ -z "$(tail -c 1 "$file")" ] || echo >>"$file"
for name in INTENTLY_API_KEY INTENTLY_ADMIN_KEY REDIS_PASSWORD GRAFANA_PASSWORD; do
    if grep -q "^$name=" "$file"; then
        echo "Kept $name."
    else
        key=$(od -An -v -N24 -tx1 /dev/urandom | tr -d ' \n')
        [ ${#key} = 48 ] || { echo "Error: cannot read /dev/urandom with od." >&2; exit 1; }
        echo "$name=$key" >>"$file"
        echo "Wrote $name to ${1:-.env}."
    fi
done
