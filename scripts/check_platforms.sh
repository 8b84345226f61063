#!/usr/bin/env bash
# Run the tests with the oldest NumPy that we declare, with narrower CPUs, and on each Python given.
#   scripts/check_platforms.sh python3.12 python3.13 python3.14
set -uo pipefail
cd "$(dirname "$0")/.."
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
failed=0

install() { # python, further requirements
    "$1" -m venv --clear "$scratch/venv" && "$scratch/venv/bin/pip" install -q -e ".[test]" "${@:2}"
}

check() { # label
    "$scratch/venv/bin/pytest" -q -n auto >"$scratch/log" 2>&1 || failed=1
    grep -E '^(FAILED|ERROR)' "$scratch/log"
    echo "$1: $(tail -n 1 "$scratch/log")"
}

install python3 "numpy==2.3.2" || exit
check "NumPy 2.3.2"
install python3 || exit
for cpu in avx2 sse2; do
    DY2ST_TARGET_CPU=$cpu check "$cpu"
done
for python in "$@"; do
    install "$python" || exit
    check "$("$python" --version)"
done
exit $failed
