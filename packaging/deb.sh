#!/bin/sh
# Makes a Debian package of what was built. The Makefile runs this.
#
#   deb.sh BUILD VERSION TOOL... MODULE... LIBRARY...
set -eu
umask 022

build=$1
version=$2
shift 2
work=$build/deb
root=$work/debian/irscope

# The libraries of the tools are needed, and those of the CPU's modules recommended. The GPU's come
# with the CUDA Toolkit, which has no one package, so their modules say what they miss when opened.
relations() (
    cd "$work"
    echo 'Source: irscope' >debian/control
    modules=$(find debian/irscope -name llvm.so -o -name dnnl.so)
    dpkg-shlibdeps -O -dDepends debian/irscope/usr/bin/* -dRecommends $modules >substvars
    # The tools open libarchive when they need it, so no binary names it.
    sed -e 's/^shlibs:\([A-Za-z]*\)=/\1: /' -e '/^Depends/s/$/, libarchive13/' substvars
)

# Whoever makes the package. With no maintainer at all, every later run of dpkg would warn.
maintainer() {
    name=${DEBFULLNAME:-$(git config user.name 2>/dev/null || id -un)}
    email=${DEBEMAIL:-$(git config user.email 2>/dev/null || :)}
    echo "Maintainer: $name${email:+ <$email>}"
}

control() {
    echo "Package: irscope"
    echo "Version: $version"
    echo "Architecture: $(dpkg --print-architecture)"
    maintainer
    echo "Installed-Size: $(du -sk "$root/usr" | cut -f1)"
    relations
    cat <<'END'
Suggests: gcc, libc6-dev, libdlpack-dev
Section: devel
Priority: optional
Description: tensor graph compiler that shows its work
 irscope reads the graphs and logs that PyTorch prints, and says why operators
 did not fuse, why a model compiled again, and what changed between two graphs
 or releases. Those answers need no PyTorch, LLVM, oneDNN or CUDA.
END
}

rm -rf "$work"
ZSH_FUNCTIONS=zsh/vendor-completions packaging/install.sh install "$root/usr" "$@"
find "$root/usr/bin" -type f -exec strip --strip-unneeded {} +
find "$root/usr" -type f -name '*.so*' -exec strip --strip-unneeded {} +
gzip -9n "$root"/usr/share/man/man1/*
mkdir "$root/DEBIAN"
control >"$root/DEBIAN/control"
echo 'activate-noawait ldconfig' >"$root/DEBIAN/triggers"
(cd "$root" && find usr -type f -exec md5sum {} + | sort -k2 >DEBIAN/md5sums)
dpkg-deb --root-owner-group --build "$root" "$build"
rm -rf "$work"
