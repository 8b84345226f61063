#!/usr/bin/env bash
# Run examples under valgrind, and fail if generated code, whose frames have no symbols, causes a report.
#   scripts/check_valgrind.sh [PYTHON]
set -euo pipefail
cd "$(dirname "$0")/.."
python=${1:-python3}
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
# valgrind has no AVX-512. A first run outside it fills the cache, since LLVM is slow inside.
export DY2ST_TARGET_CPU=avx2 DY2ST_CACHE_DIR=$scratch/cache PYTHONMALLOC=malloc
failed=0

for example in solver orbit decoder; do
    "$python" "examples/$example.py" >/dev/null
    valgrind --log-file="$scratch/log" "$python" "examples/$example.py" >/dev/null
    reports=$(grep -cE '^==[0-9]+== +at 0x[0-9A-F]+: \?\?\?$' "$scratch/log" || true)
    echo "$example: $reports reports from generated code"
    [ "$reports" = 0 ] || failed=1
done
exit $failed
