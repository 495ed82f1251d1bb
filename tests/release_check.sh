#!/usr/bin/env bash
# Installs the committed project as a user would, from a wheel and from a git URL, and runs it from another folder.
# Usage: release_check.sh PYTHON...
set -euo pipefail
repository="$(cd "$(dirname "$0")/.." && pwd)"
scratch="$(mktemp -d)"
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
unset PYTHONPATH
export UNDERCROFT_CACHE_DIR="$scratch/cache"
git clone --quiet "$repository" clone

for python in "${@:-python3}"; do
    "$python" -m pip wheel --quiet --no-deps --wheel-dir wheels ./clone
    for source in "$scratch"/wheels/undercroft_rl-*.whl "git+file://$repository"; do
        rm -rf venv work
        "$python" -m venv venv
        venv/bin/pip install --quiet --constraint clone/constraints.txt "$source"
        mkdir work
        (
            cd work
            for game in nethack minecraft; do
                ../venv/bin/undercroft quickstart --game "$game" --scale 0.02 --out "$game" >/dev/null
                test -s "$game/report/index.html"
            done
            for agent in monk all; do
                ../venv/bin/undercroft eval "builtin:$agent" --episodes 1 --max-steps 200 >/dev/null
            done
            message="$(../venv/bin/undercroft watch nethack/run --out game.mp4 2>&1 || true)"
            grep --quiet --fixed-strings "pip install 'undercroft-rl[video]'" <<<"$message"
        )
        echo "passed: $("$python" --version), ${source##*/}"
    done
done
