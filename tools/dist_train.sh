#!/usr/bin/env bash
[ $# -ge 2 ] || { echo "usage: $0 CONFIG PROCESSES [flags of train.py]" >&2; exit 2; }
exec bash "$(dirname "$0")/launch.sh" "$2" train.py "$1" "${@:3}"
