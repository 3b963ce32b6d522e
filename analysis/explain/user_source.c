#include "analysis/explain/user_source.h"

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

const char *user_source_line(UserSources *sources, const char *location)
{
    const char *suffix = location ? strstr(location, ".py:") : NULL;
    if (!suffix)
        return NULL;
    size_t length = (size_t)(suffix - location) + strlen(".py");
    MapEntry *file = map_find(&sources->files, location, length);
    if (!file) {
        file = map_insert(&sources->files, location, length);
        file->pointer = find_file(sources, file->key);
    }
    long number = strtol(location + length + 1, NULL, 10);
    const char *line = file->pointer && number > 0 && number < FILE_SIZE_LIMIT
                           ? source_line(file->pointer, (int)number, &length)
                           : NULL;
    size_t indent = line ? strspn(line, " \t") : 0;
    return line && indent < length
               ? context_intern(sources->context, line + indent, length - indent)
               : NULL;
}

void user_source_print(UserSources *sources, const char *location, Screen *screen)
{
    const char *line = user_source_line(sources, location);
    if (!line)
        return;
    screen_printf(screen, STYLE_DIM, "  | ");
    screen_clipped(screen, STYLE_DIM, line, SCREEN_WIDTH - strlen("  | "));
    screen_newline(screen);
}

void user_sources_free(UserSources *sources)
{
    map_free(&sources->files);
}
