#include "analysis/report/user_source.h"

#include <limits.h>
#include <sys/stat.h>

enum { FILE_SIZE_LIMIT = 4 << 20 };

static const Source *read_if_there(Context *context, const char *path)
{
    struct stat status;
    Diagnostic ignored;
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode) || status.st_size > FILE_SIZE_LIMIT)
        return NULL;
    return source_read(context, path, &ignored);
}

static const Source *find_file(const UserSources *sources, const char *path)
{
    const char *dump = sources->dump ? sources->dump->name : "";
    int folder = strrchr(dump, '/') ? (int)(strrchr(dump, '/') - dump) + 1 : 0;
    const Source *beside =
        path[0] == '/' ? NULL
                       : read_if_there(sources->context, context_printf(sources->context, "%.*s%s",
                                                                        folder, dump, path));
    return beside ? beside : read_if_there(sources->context, path);
}

/* Gives the line with its indent, or NULL. */
static const char *find_line(UserSources *sources, const char *location, SourceEdit *place,
                             size_t *length)
{
    const char *suffix = location ? strstr(location, ".py:") : NULL;
    if (!suffix)
        return NULL;
    size_t path_length = (size_t)(suffix - location) + strlen(".py");
    MapEntry *file = map_find(&sources->files, location, path_length);
    if (!file) {
        file = map_insert(&sources->files, location, path_length);
        file->pointer = find_file(sources, file->key);
    }
    long number = strtol(location + path_length + 1, NULL, 10);
    if (!file->pointer || number <= 0 || number >= FILE_SIZE_LIMIT)
        return NULL;
    *place = (SourceEdit){.file = file->pointer, .line = (int)number};
    return source_line(place->file, place->line, length);
}

const char *user_source_line(UserSources *sources, const char *location)
{
    size_t length = 0;
    const char *line = find_line(sources, location, &(SourceEdit){0}, &length);
    size_t indent = line ? strspn(line, " \t") : 0;
    return line && indent < length
               ? context_intern(sources->context, line + indent, length - indent)
               : NULL;
}

bool user_source_locate(UserSources *sources, const char *location, SourceEdit *edit)
{
    char path[PATH_MAX], folder[PATH_MAX];
    if (!find_line(sources, location, edit, &(size_t){0}) || !realpath(edit->file->name, path) ||
        !realpath(".", folder))
        return false;
    size_t length = folder[1] ? strlen(folder) : 0;
    bool is_within = strncmp(path, folder, length) == 0 && path[length] == '/';
    edit->path = context_string(sources->context, is_within ? path + length + 1 : path);
    return !strpbrk(edit->path, "\t\r\n");
}

void user_code_print(const char *code, Screen *screen)
{
    if (!code)
        return;
    screen_printf(screen, STYLE_DIM, "  | ");
    screen_clipped(screen, STYLE_DIM, code, SCREEN_WIDTH - strlen("  | "));
    screen_newline(screen);
}

void user_source_print(UserSources *sources, const char *location, Screen *screen)
{
    user_code_print(user_source_line(sources, location), screen);
}

void user_sources_free(UserSources *sources)
{
    map_free(&sources->files);
}
