#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): for \
                       fopencookie */
#include "ir/unpack.h"

#include <errno.h>

#include "ir/file.h"
#include "ir/foreign.h"
#include "ir/libarchive.h"

typedef struct {
    Libarchive library;
    struct archive *archive;
    FILE *packed;
    int status; /* of the one header */
} Unpacker;

static ssize_t unpacker_read(void *cookie, char *bytes, size_t size)
{
    const Unpacker *unpacker = cookie;
    ssize_t count = unpacker->status == ARCHIVE_OK
                        ? unpacker->library.read_data(unpacker->archive, bytes, size)
                    : unpacker->status == ARCHIVE_EOF ? 0
                                                      : -1;
    if (count < 0 && !ferror(unpacker->packed))
        errno = EBADMSG;
    return MAX(count, -1);
}

static int unpacker_close(void *cookie)
{
    Unpacker *unpacker = cookie;
    unpacker->library.read_free(unpacker->archive);
    int status = fclose(unpacker->packed);
    free(unpacker);
    return status;
}

static FILE *unpacker_open(const Libarchive *library, FILE *packed)
{
    struct archive *archive = library->read_new();
    struct archive_entry *entry;
    if (!archive)
        memory_exhausted();
    library->read_support_filter_gzip(archive);
    library->read_support_filter_zstd(archive);
    library->read_support_filter_xz(archive);
    library->read_support_filter_bzip2(archive);
    library->read_support_format_raw(archive);
    library->read_support_format_empty(archive);
    int status = library->read_open_FILE(archive, packed);
    Unpacker *unpacker = NEW(Unpacker, 1);
    *unpacker = (Unpacker){*library, archive, packed,
                           status == ARCHIVE_OK ? library->read_next_header(archive, &entry)
                                                : ARCHIVE_FATAL};
    FILE *file = fopencookie(
        unpacker, "r", (cookie_io_functions_t){.read = unpacker_read, .close = unpacker_close});
    if (!file)
        memory_exhausted();
    return file;
}

FILE *unpack_open(Context *context, const char *path, Diagnostic *diagnostic)
{
    FILE *file = file_open(context, path, diagnostic);
    if (!file || foreign_kind_of_file(file) != FOREIGN_COMPRESSED)
        return file;
    Libarchive library;
    if (libarchive_load(&library, path_shown(path), diagnostic))
        return unpacker_open(&library, file);
    (void)fclose(file);
    return NULL;
}

bool unpack_diagnose(const char *path, Diagnostic *diagnostic)
{
    return diagnose(diagnostic, "cannot read %s: %s", path_shown(path),
                    errno == EBADMSG ? "its compressed data is damaged or cut short"
                                     : strerror(errno));
}
