#!/bin/sh
# What irscope needs from the system. The Makefile runs this.
#
#   packages.sh check PURPOSE...     name what is missing, and fail
#   packages.sh install PURPOSE...   install what is missing, with apt-get
#   packages.sh list PURPOSE...      print the names of what is missing
set -eu

# Purpose, Debian 12 package, and a command that succeeds where it or its equal is there.
table() {
    cat <<'END'
build  make             command -v make
build  gcc              command -v ${CC:-cc}
build  libc6-dev        echo '#include <stdio.h>' | ${CC:-cc} -E -
build  pkg-config       command -v pkg-config
build  libcjson-dev     pkg-config --exists libcjson
build  libutf8proc-dev  pkg-config --exists libutf8proc
build  libdlpack-dev    echo '#include <dlpack/dlpack.h>' | ${CC:-cc} -E -
build  libarchive-dev   pkg-config --exists libarchive
build  libgraphviz-dev  pkg-config --exists libgvc libcgraph
build  libncurses-dev   pkg-config --exists ncursesw
llvm   llvm-19-dev      test -f "$(${LLVM_CONFIG:-llvm-config-19} --includedir)/llvm-c/LLJIT.h"
llvm   libdnnl-dev      echo '#include <dnnl.h>' | ${CC:-cc} -E -
llvm   libomp-dev       ! ${CC:-cc} --version | grep clang || echo '#include <omp.h>' | ${CC:-cc} -E -
llvm   libpython3-dev   ls ${PYTHON_INCLUDE:-/usr/include/python3.1?}/Python.h
test   libcmocka-dev    pkg-config --exists cmocka
test   python3          command -v ${PYTHON:-python3}
test   git              command -v git
test   patch            command -v patch
test   bzip2            command -v bzip2
test   xz-utils         command -v xz
test   zstd             command -v zstd
test   tmux             command -v tmux
test   chromium         command -v chromium
test   g++              command -v g++
lint   clang-format-14  command -v ${CLANG_FORMAT:-clang-format-14}
lint   clang-tidy-14    command -v ${CLANG_TIDY:-clang-tidy-14}
lint   libomp-14-dev    echo '#include <omp.h>' | clang-14 -E -
lint   python3-venv     ${PYTHON:-python3} -c 'import ensurepip'
wheel  python3-venv     ${PYTHON:-python3} -c 'import ensurepip'
wheel  fonts-dejavu-core  test -f /usr/share/fonts/truetype/dejavu/DejaVuSans.ttf
deb    dpkg-dev         command -v dpkg-shlibdeps
fuzz   clang-14         command -v ${CLANG:-clang-14}
fuzz   libclang-rt-14-dev  ls "$(${CLANG:-clang-14} -print-runtime-dir)"/libclang_rt.fuzzer*
fuzz   llvm-14          command -v llvm-symbolizer-14 || command -v llvm-symbolizer
END
}

missing_for() {
    table | while read -r purpose package probe; do
        case " $* " in
        *" $purpose "*) sh -c "$probe" </dev/null >/dev/null 2>&1 || printf ' %s' "$package" ;;
        esac
    done
}

check() {
    [ -n "$missing" ] || return 0
    echo "Missing, by their Debian 12 names:$missing" >&2
    echo "To install them, put setup before your target, as in \`make setup all\`." >&2
    exit 1
}

install() {
    if [ -z "$missing" ]; then
        echo "setup: nothing is missing"
        return
    fi
    if ! command -v apt-get >/dev/null; then
        echo "setup: there is no apt-get. Install your system's equals of:$missing" >&2
        exit 1
    fi
    sudo=
    [ "$(id -u)" = 0 ] || sudo=sudo
    echo "setup: installing with ${sudo:+sudo }apt-get:$missing"
    $sudo apt-get update -qq
    $sudo env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends $missing
}

action=$1
shift
missing=$(missing_for "$@")
case $action in
check) check ;;
install) install ;;
list) echo $missing ;;
*) echo "packages.sh: the action is check, install or list, not $action" >&2 && exit 2 ;;
esac
