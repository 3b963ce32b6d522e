/* Entries of a zip file. libarchive only goes forward, so each job is one pass. */
#include <locale.h>
#include <unistd.h>

#include "ir/libarchive.h"
#include "ir/pt2/internal.h"
#include "ir/text/scanner.h"

enum { TEXT_LIMIT = 256 << 20, BLOCK_SIZE = 1 << 16, EXACT_DIGITS = 15 };

typedef struct {
    const TensorFile *file;
    Diagnostic *diagnostic;
    Libarchive library;
    struct archive *archive;
    locale_t utf8; /* in the C locale libarchive drops a name that is not ASCII */
    bool is_sound;
    ZipEntry entry;
} Pass;

static bool refuse(Pass *pass)
{
    const char *cause = pass->library.error_string(pass->archive);
    cause = cause ? cause : "an entry is too short";
    return pass->is_sound = diagnose(pass->diagnostic, "%s is damaged or cut short: %.*s",
                                     pass->file->path, (int)strcspn(cause, "\n"), cause);
}

static Pass pass_begin(const TensorFile *file, Diagnostic *diagnostic)
{
    Pass pass = {file, diagnostic};
    if (!libarchive_load(&pass.library, file->path, diagnostic))
        return pass;
    if (!(pass.archive = pass.library.read_new()))
        memory_exhausted();
    pass.utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
    pass.library.read_support_format_zip_seekable(pass.archive);
    lseek(fileno(file->stream), 0, SEEK_SET);
    pass.is_sound =
        pass.library.read_open_fd(pass.archive, fileno(file->stream), BLOCK_SIZE) == ARCHIVE_OK ||
        diagnose(diagnostic, "%s starts as a zip archive, but has no end: it may be cut short",
                 file->path);
    return pass;
}

static bool pass_next(Pass *pass)
{
    struct archive_entry *entry;
    if (!pass->is_sound)
        return false;
    locale_t before = uselocale(pass->utf8);
    int status = pass->library.read_next_header(pass->archive, &entry);
    const char *name = status == ARCHIVE_OK ? pass->library.entry_pathname(entry) : NULL;
    uselocale(before);
    if (!name)
        return status != ARCHIVE_EOF && refuse(pass);
    const char *slash = strchr(name, '/');
    pass->entry = (ZipEntry){slash ? slash + 1 : name, pass->library.entry_size(entry)};
    return true;
}

/* The read past the end is the one that checks the CRC. */
static bool pass_read(Pass *pass, char *bytes, size_t size)
{
    char beyond;
    return (pass->library.read_data(pass->archive, bytes, size) == (ssize_t)size &&
            pass->library.read_data(pass->archive, &beyond, 1) == 0) ||
           refuse(pass);
}

static bool pass_end(Pass *pass)
{
    if (pass->archive)
        pass->library.read_free(pass->archive);
    if (pass->utf8)
        freelocale(pass->utf8);
    return pass->is_sound;
}

static bool fill_from_entries(TensorFile *file, Diagnostic *diagnostic)
{
    Map due = {0};
    FOR_EACH (extent, &file->extents) {
        if (extent->is_due)
            map_insert(&due, extent->entry, strlen(extent->entry))->pointer = extent;
    }
    Pass pass = pass_begin(file, diagnostic);
    while (pass_next(&pass)) {
        const MapEntry *found = map_find(&due, pass.entry.name, strlen(pass.entry.name));
        const Extent *extent = found ? found->pointer : NULL;
        if (extent)
            pass_read(&pass, extent->block, extent->storage->size);
    }
    map_free(&due);
    return pass_end(&pass);
}

bool zip_open(Zip *zip)
{
    zip->file->fill = fill_from_entries;
    Pass pass = pass_begin(zip->file, zip->diagnostic);
    while (pass_next(&pass)) {
        MapEntry *place = map_insert(&zip->places, pass.entry.name, strlen(pass.entry.name));
        vec_push(&zip->entries,
                 (ZipEntry){context_string(zip->context, pass.entry.name), pass.entry.size});
        place->number = zip->entries.count;
    }
    return pass_end(&pass);
}

const ZipEntry *zip_find(const Zip *zip, const char *name)
{
    const MapEntry *place = map_find(&zip->places, name, strlen(name));
    return place ? &zip->entries.items[place->number - 1] : NULL;
}

/* cJSON would round a long integer, and refuses the bare Infinity and NaN of older releases. */
static void quote_inexact(const char *text, Buffer *out)
{
    static const char word[] = "+-.0123456789EINaefinty";
    while (*text) {
        bool is_number = is_digit(*text) || strchr("-IN", *text);
        size_t length = *text == '"' ? quoted_length(text)
                        : is_number  ? strspn(text, word)
                                     : strcspn(text, "\"-0123456789IN");
        size_t sign = *text == '-', digits = strspn(text + sign, "0123456789");
        bool quotes = is_number && (!digits || (sign + digits == length && digits > EXACT_DIGITS));
        buffer_puts(out, quotes ? "\"" : "");
        buffer_append(out, text, length);
        buffer_puts(out, quotes ? "\"" : "");
        text += length;
    }
}

char *zip_read_text(const Zip *zip, const ZipEntry *entry)
{
    if (entry->size > TEXT_LIMIT) {
        diagnose(zip->diagnostic, "%s: %s is larger than the limit of %d MiB", zip->file->path,
                 entry->name, TEXT_LIMIT >> 20);
        return NULL;
    }
    char *text = NEW(char, entry->size + 1);
    Pass pass = pass_begin(zip->file, zip->diagnostic);
    while (pass_next(&pass) && strcmp(pass.entry.name, entry->name) != 0)
        continue;
    if (pass.is_sound)
        pass_read(&pass, text, (size_t)entry->size);
    if (pass_end(&pass))
        return text;
    free(text);
    return NULL;
}

cJSON *zip_read_json(const Zip *zip, const ZipEntry *entry)
{
    char *text = zip_read_text(zip, entry);
    if (!text)
        return NULL;
    Buffer exact = {0};
    quote_inexact(text, &exact);
    free(text);
    cJSON *json = cJSON_Parse(buffer_text(&exact));
    buffer_free(&exact);
    if (!json)
        diagnose(zip->diagnostic, "%s is damaged: %s is not valid JSON", zip->file->path,
                 entry->name);
    return json;
}

void zip_close(Zip *zip)
{
    vec_free(&zip->entries);
    map_free(&zip->places);
}
