#!/usr/bin/env bash
# Installs the Jaeger that traces are checked against, unless it is there, and prints its executable. Needs micromamba.
set -euo pipefail

version=1.31.0
home=${XDG_CACHE_HOME:-$HOME/.cache}/lockstep/judges/jaeger-$version

if [ ! -f "$home/installed" ]; then
	command -v micromamba >/dev/null || { echo "jaeger.sh: install micromamba, which fetches Jaeger from conda-forge" >&2; exit 1; }
	micromamba create -q -y -p "$home" --override-channels -c conda-forge "jaeger-all-in-one=$version" >&2
	touch "$home/installed"
fi
echo "$home/bin/jaeger-all-in-one"
