#!/bin/sh
# Installs a wheel in a new environment outside the sources, and uses it as a user would.
#
#   check_wheel.sh WHEEL
#
# With TORCH_PYTHON, a second environment borrows that Python's PyTorch and tries the backend.
set -eu

wheel=$(realpath "$1")
here=$(dirname "$(realpath "$0")")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
unset PYTHONPATH LD_LIBRARY_PATH

fail() {
    echo "check_wheel: $*" >&2
    exit 1
}

# This machine has the Debian packages too, so ask the loader what each run has really used.
alone() {
    LD_DEBUG=libs LD_DEBUG_OUTPUT=$work/loaded "$@" >answer || fail "$* failed"
    sed -n 's/.*calling init: //p' "$work"/loaded.* >libraries
    grep -q "^$work/" libraries || fail "$1 loaded nothing from the wheel"
    ! grep -v -e "^$work/" -e '/lib[cm]\.so\.6$' -e '/libmvec\.so' -e '/ld-linux' libraries ||
        fail "$1 loaded those from the system"
    rm "$work"/loaded.*
}

"${PYTHON:-python3}" -m venv env
env/bin/pip install --quiet --no-deps --no-compile "$wheel"
samples=env/share/irscope/samples

for tool in env/bin/ir*; do
    alone "$tool" --version
done
gzip <$samples/logs/serve.log >serve.log.gz
for log in $samples/logs/serve.log serve.log.gz; do
    alone env/bin/irwhy recompile $log
    grep -q 'compiled 8 times and hit the limit' answer || fail "irwhy misread $log"
done
for kind in svg html png; do
    alone env/bin/irviz $samples/cell.ir -o cell.$kind
    grep -q -e 'svg width=' -e IHDR cell.$kind || fail "cell.$kind has no drawing"
done
alone env/bin/irrun --check --no-fallback --seed 1 --json $samples/conv_block.ir
grep -q '/dnnl.so$' libraries && grep -q '/llvm.so$' libraries || fail "irrun lacked a module"
test -s env/lib/irscope/shield.so || fail "the shield is missing"
test -s env/lib/irscope/python.so || fail "the backend's extension is missing"
[ "$(wc -c <"$wheel")" -lt 100000000 ] || fail "PyPI takes no wheel of 100 MB"
ls env/share/irscope/licences/libcjson1 env/share/irscope/licences/llvm-* >/dev/null || fail "the licences are missing"
diff -r env/share/irscope/python/irscope env/lib/python*/site-packages/irscope

env/bin/python - <<'END'
import sys
from importlib.metadata import entry_points
from pathlib import Path

from irscope import installation

assert installation.root() == Path(sys.prefix).resolve()
assert entry_points(group="pytest11").names == {"irscope"}
assert entry_points(group="torch_dynamo_backends").names == {"irscope"}
END

if [ -n "${TORCH_PYTHON:-}" ]; then
    "$TORCH_PYTHON" -m venv torch
    torch/bin/pip install --quiet --no-deps --no-compile "$wheel"
    "$TORCH_PYTHON" -c 'import site; print(*site.getsitepackages(), sep="\n")' \
        >"$(echo torch/lib/python*/site-packages)/borrowed.pth"
    IRSCOPE_CACHE=$work/cache torch/bin/python "$here/check_backend.py" || fail "the backend failed"
fi

env/bin/pip uninstall --quiet --yes irscope
! find env -type f | grep -e irscope -e irwhy || fail "uninstalling left those"
echo "${wheel##*/} installs, runs on its own libraries, and uninstalls"
