#!/bin/sh
# Usage: run.sh BUILD KIT PART...   What `make test-gpu` runs, with the GPU_ variables of gpu.mk.
# Only Inductor's times need Python. Each part's CSV files go into BUILD/results.
# shellcheck disable=SC2086,SC2317 # patterns are expanded, and the parts are called by name
set -u
build=$(cd "$1" && pwd) kit=$2 results=$1/results
shift 2
PATH=$build/bin:$PATH
workloads=$kit/workloads/$GPU_SIZE

# Runs `COMMAND... NUMBER` for each number below GPU_JOBS at once, and shows what they print in turn.
abreast() {
    started='' number=0 status=0
    while [ "$number" -lt "$GPU_JOBS" ]; do
        "$@" "$number" >"$results/job$number" 2>&1 &
        started="$started $!" number=$((number + 1))
    done
    number=0
    for job in $started; do
        wait "$job" || status=1
        cat "$results/job$number" && rm "$results/job$number"
        number=$((number + 1))
    done
    return "$status"
}

some_programs() {
    place=0 passed=0 failed=0
    for program in "$kit"/programs/*/; do
        place=$((place + 1))
        [ $((place % GPU_JOBS)) = "$1" ] || continue
        if output=$(cd "$program" && sh command.sh 2>&1); then
            passed=$((passed + 1))
        else
            failed=$((failed + 1))
            printf 'FAILED %scommand.sh\n%s\n' "$program" "$output"
        fi
    done
    echo "random programs against the interpreter: $passed passed, $failed failed"
    [ "$failed" = 0 ]
}

# A recorded graph may lack a write that PyTorch made, and no back end can then give its outputs.
misses_everywhere() {
    irbench --backend interp --accuracy "$1" 2>&1 | grep -q fail_accuracy &&
        irrun --backend cuda --check --tensors "$1/inputs.safetensors" "$1"/model.* >/dev/null 2>&1
}

# irbench takes either the cases that have a backward pass or the others, and exits 2 if it has none.
# So each case gets a run of its own, in the second way if the first leaves it out.
some_cases() {
    place=0 passed=0 failed=0
    for case in "$kit"/suites/$1/; do
        place=$((place + 1))
        [ $((place % GPU_JOBS)) = "$3" ] || continue
        output=$(irbench --device cuda --accuracy "$2" "$case" 2>&1)
        status=$?
        case $status$2$output in
        2--inference*'has a backward pass'*)
            output=$(irbench --device cuda --accuracy --training "$case" 2>&1)
            status=$?
            ;;
        esac
        if [ "$status" = 0 ]; then
            passed=$((passed + 1))
        elif [ "$2" = --inference ] && misses_everywhere "$case"; then
            echo "$case misses PyTorch's outputs, as on the interpreter, with which it agrees"
        else
            failed=$((failed + 1))
            printf 'FAILED %s\n%s\n' "$case" "$output"
        fi
    done
    echo "cases against PyTorch's outputs ($2): $passed passed, $failed failed"
    [ "$failed" = 0 ]
}

bench() {
    name=$1
    shift
    rm -f "$results/$name.csv"
    irbench --device cuda --all --output "$results/$name.csv" --rounds "$GPU_ROUNDS" "$@"
}

has_suites() {
    [ -d "$kit/suites" ] || { echo "left out: the kit was made without a corpus" && false; }
}

part_programs() { abreast some_programs; }
part_routines() { "$build/gpu/routines"; }
part_streams() { "$build/gpu/in_place"; }
part_suites() { ! has_suites || abreast some_cases "$GPU_CASES" --inference; }
part_libraries() { ! has_suites || abreast some_cases "$GPU_LIBRARIES" --export-aot-inductor; }
part_bandwidth() { "$build/gpu/bandwidth" "$GPU_MEGABYTES" "$GPU_PERCENT"; }

part_products() {
    side=$(sed -n 's/.*"f32\[\([0-9]*\),.*/\1/p' "$workloads/products/product_f32.fx")
    "$build/gpu/cublas" "$side" >"$results/cublas.jsonl" &&
        bench products --performance --peers "$results/cublas.jsonl" "$workloads/products"
}

# The baseline is Inductor where there is one, and else irscope with a kernel for each operator.
time_suite() {
    suite=$1 mode=$2
    set -- "$workloads/$suite"/$GPU_WORKLOADS.fx
    [ -f "$1" ] || return 0
    if "$TORCH_PYTHON" -c 'import torch; assert torch.cuda.is_available()' 2>/dev/null; then
        "$TORCH_PYTHON" tests/gpu/inductor.py cuda "$@" >"$results/$suite.jsonl" || return
        set -- --peers "$results/$suite.jsonl" "$@"
    else
        echo "Inductor is left out: TORCH_PYTHON, $TORCH_PYTHON, has no PyTorch that sees a GPU"
    fi
    bench "$suite" --performance "$mode" "$@"
}

part_kernels() { time_suite kernels --inference; }
part_networks() { time_suite networks --inference; }
part_training() { time_suite training --training; }

for part; do
    command -v "part_$part" >/dev/null || { echo "test-gpu has no part '$part'" >&2 && exit 2; }
done
# With no GPU, one message will do.
irrun --backend cuda --seed 1 --call 'Float(8, 64), Float(64)' samples/bias_gelu.ir >/dev/null || exit
mkdir -p "$results"
failures=''
for part; do
    echo "== $part"
    "part_$part" || failures="$failures $part"
done
[ -z "$failures" ] || { echo "FAILED:$failures" && exit 1; }
