#include "cli/library_file.h"

#include <dlfcn.h>
#include <elf.h>
#include <sys/stat.h>

#include "ir/file.h"

static bool read_at(FILE *file, uint64_t offset, void *data, size_t size)
{
    return offset <= INT64_MAX && fseeko(file, (off_t)offset, SEEK_SET) == 0 &&
           fread(data, size, 1, file) == 1;
}

bool library_file_is_at(const char *path)
{
    struct stat status;
    char magic[SELFMAG];
    FILE *file = stat(path, &status) == 0 && S_ISREG(status.st_mode) ? fopen(path, "rb") : NULL;
    bool is_elf = file && read_at(file, 0, magic, SELFMAG) && memcmp(magic, ELFMAG, SELFMAG) == 0;
    if (file)
        (void)fclose(file);
    return is_elf;
}

/* The version that irbuild's note gives, or 0 if the segment lacks that. */
static uint32_t find_note(FILE *file, const Elf64_Phdr *segment)
{
    uint64_t mask = segment->p_align == 8 ? 7 : 3;
    struct {
        Elf64_Nhdr head;
        char owner[sizeof STANDALONE_NOTE];
    } note;
    for (uint64_t at = 0; at < segment->p_filesz; at = (at + note.head.n_descsz + mask) & ~mask) {
        if (!read_at(file, segment->p_offset + at, &note, sizeof note))
            break;
        if (note.head.n_namesz == sizeof note.owner &&
            memcmp(note.owner, STANDALONE_NOTE, sizeof note.owner) == 0)
            return note.head.n_type;
        at = (at + sizeof note.head + note.head.n_namesz + mask) & ~mask;
    }
    return 0;
}

static const char *find_flaw(FILE *file)
{
    Elf64_Ehdr head;
    uint32_t version = 0;
    if (!read_at(file, 0, &head, sizeof head))
        return "is cut short";
    for (size_t i = 0; head.e_ident[EI_CLASS] == ELFCLASS64 && i < head.e_phnum; i++) {
        Elf64_Phdr segment;
        if (!read_at(file, head.e_phoff + i * sizeof segment, &segment, sizeof segment) ||
            (segment.p_filesz &&
             !read_at(file, segment.p_offset + segment.p_filesz - 1, &(char){0}, 1)))
            return "is cut short";
        if (segment.p_type == PT_NOTE && !version)
            version = find_note(file, &segment);
    }
    return !version                        ? "is machine code, and no library that irbuild wrote"
           : version != STANDALONE_VERSION ? "is from another version of irbuild"
                                           : NULL;
}

const StandaloneFunctions *library_file_open(Context *context, const char *path, void **handle,
                                             Diagnostic *diagnostic)
{
    FILE *file = file_open(context, path, diagnostic);
    if (!file)
        return NULL;
    const char *flaw = find_flaw(file);
    (void)fclose(file);
    if (flaw) {
        diagnose(diagnostic, "%s %s", path, flaw);
        return NULL;
    }
    /* A bare name would be looked for among the system's libraries. */
    *handle = dlopen(context_printf(context, "%s%s", *path == '/' ? "" : "./", path), RTLD_NOW);
    const StandaloneFunctions *functions = *handle ? dlsym(*handle, "irscope_exported") : NULL;
    if (!functions)
        diagnose(diagnostic, "cannot load %s", dlerror());
    return functions;
}
