#!/bin/sh
# Usage: run.sh BUILD KIT MEGABYTES PERCENT   What `make test-gpu` runs. It needs no Python.
set -u
build=$(cd "$1" && pwd) kit=$2 megabytes=$3 percent=$4
PATH=$build/bin:$PATH

# With no GPU, one message will do.
irrun --backend cuda --seed 1 --call 'Float(8, 64), Float(64)' samples/bias_gelu.ir >/dev/null || exit

passed=0 failed=0
for program in "$kit"/programs/*/; do
    if output=$(cd "$program" && sh command.sh 2>&1); then
        passed=$((passed + 1))
    else
        failed=$((failed + 1))
        printf 'FAILED %scommand.sh\n%s\n' "$program" "$output"
    fi
done
echo "random programs against the interpreter: $passed passed, $failed failed"

"$build/gpu/routines" || failed=$((failed + 1))
irbench --device cuda --accuracy ${BENCH_CASES:+--only "$BENCH_CASES"} || failed=$((failed + 1))
"$build/gpu/bandwidth" "$megabytes" "$percent" || failed=$((failed + 1))
[ "$failed" = 0 ]
