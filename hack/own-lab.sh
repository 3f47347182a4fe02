#!/bin/sh
# Runs a package's tests as root, in a lab that is named after the package, so that two packages can run side by side.
set -eu
KEELSON_LAB_STATE="${KEELSON_LAB_STATE:-/var/lib/keelson-lab}-$(basename "$PWD")" exec "$(dirname "$0")/as-root.sh" "$@"
