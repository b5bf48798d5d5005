#!/bin/sh
# Gives a home its first model, and leaves one that has a model alone.
#   first-model.sh FOLDER [OPTION...]
# Trains on FOLDER's events.* and items.* with these options of `intently train`. If FOLDER is
# empty, trains on what the home has imported, or else on the demo shop.
set -eu
fail() { echo "Error: $1" >&2; exit 1; }
folder=$1
shift
files=$(ls "$folder")
imports=$(intently imports list 2>/dev/null || true)

case $imports in *generated-events.csv*)
    [ -z "$files" ] || fail "This home holds the demo shop, which your files must not join. \
To delete it and start from your files: docker compose down --volumes && docker compose up"
    imports=
esac

if [ -f "$INTENTLY_HOME/models/state.json" ]; then
    echo "The home has a model already, so nothing is imported or trained."
elif [ -n "$files" ]; then
    for name in events items; do
        [ "$(echo "$files" | grep -c "^$name\.")" -le 1 ] || fail "Keep only one $name.* file."
    done
    events=$(echo "$files" | grep '^events\.') ||
        fail "The import folder has no events.* file. Name your log events.csv, for instance."
    if items=$(echo "$files" | grep '^items\.'); then set -- --items "$folder/$items" "$@"; fi
    exec intently train "$folder/$events" "$@"
elif [ -n "$imports" ]; then
    exec intently train "$@"
else
    exec intently demo --no-serve --home "$INTENTLY_HOME"
fi
