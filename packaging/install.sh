#!/bin/sh
# Puts irscope under a folder such as /usr/local, or takes it away. The Makefile runs this.
#
#   install.sh install ROOT TOOL... MODULE... LIBRARY...
#   install.sh uninstall ROOT TOOL...
set -eu
umask 022

# What each tool generates, and where under share/ it goes.
generated() {
    echo "man man/man1/$1.1"
    echo "bash bash-completion/completions/$1"
    echo "zsh ${ZSH_FUNCTIONS:-zsh/site-functions}/_$1"
}

install_tool() {
    install -D "$1" "$root/bin/${1##*/}"
    generated "${1##*/}" | while read -r what path; do
        mkdir -p "$root/share/${path%/*}"
        "$1" --generate "$what" >"$root/share/$path"
    done
}

install_all() {
    for file; do
        case $file in
        */libirscope.so)
            install -D -m 644 -t "$root/lib" "$file.0"
            ln -s "${file##*/}.0" "$root/lib/${file##*/}"
            ;;
        *.so | *.o) install -D -m 644 -t "$root/lib/irscope" "$file" ;; # the tools look in ../lib/irscope
        *) install_tool "$file" ;;
        esac
    done
    install -D -m 644 -t "$root/include" codegen/irscope.h
    (cd cli/python && find irscope -name '*.py') | while read -r path; do
        install -D -m 644 "cli/python/$path" "$root/share/irscope/python/$path"
    done
    # Laid out as in the sources, so that the manual's links and examples work.
    tar -c --exclude=__pycache__ --mode=a+rX,go-w README.md docs samples |
        tar -x --no-same-owner -C "$root/share/irscope"
    mkdir -p "$root/share/doc"
    ln -s ../irscope "$root/share/doc/irscope"
}

# Folders that other software may share are left.
remove_all() {
    rm -rf "$root/lib/irscope" "$root/share/irscope" "$root/share/doc/irscope"
    rm -f "$root/include/irscope.h" "$root"/lib/libirscope.so*
    for file; do
        case $file in *.so | *.o) continue ;; esac
        rm -f "$root/bin/${file##*/}"
        generated "${file##*/}" | while read -r _ path; do rm -f "$root/share/$path"; done
    done
}

action=$1
root=$2
shift 2
# With PREFIX=~/.local, say, the sources could be where the data goes.
for folder in lib/irscope share/irscope share/doc/irscope; do
    if [ -e "$root/$folder/Makefile" ] || [ -e "$root/$folder/.git" ]; then
        echo "$action: $root/$folder holds sources, which would be lost. Choose another PREFIX." >&2
        exit 1
    fi
done
remove_all "$@" # nothing of an earlier version stays, such as a module that is no longer built
[ "$action" = uninstall ] || install_all "$@"
