# Uses files as a launch script does.
set -e
echo more >>b
echo through a link >c
echo to the output >>/dev/stdout
cat <(echo from a pipe)
sed -i s/more/less/ b
cp -a a copy
mv d copy/moved
mv -n b a/a || :
ln -sfn copy/moved latest
mkdir -p a/c/1/2/3/4/5/6/7
(cd a/c/1/2 && env pwd -P && touch ../new && realpath ../new) | sed "s,$PWD,,"
tar cf archive.tar copy
rm -r a copy
tar xf archive.tar && rm archive.tar
env -i /bin/sh -c 'echo with no environment >>latest/a'
chmod -R g-r copy
find . -type f | sort | xargs wc -c

# A new library is loaded by its path, and finds another by its own RUNPATH.
mkdir -p code/inner
cat >code/outer.c <<'END'
#include <dlfcn.h>
int main(int count, char **words) { return !dlopen(words[1], RTLD_NOW); }
END
cc -shared -fPIC code/outer.c -o code/inner/libinner.so
cc code/outer.c -o code/outer -ldl '-Wl,--enable-new-dtags,-rpath,$ORIGIN/inner'
code/outer code/inner/libinner.so
code/outer libinner.so
rm -r code
