#include "analysis/logs/writers.h"

#include "analysis/logs/python_text.h"

/* In place of an id, it stands for the latest writer with that label and rank. */
enum { ANY_ID = -1 };

typedef enum { BY_RANK = 1 << 0, BY_LABEL = 1 << 1, BY_FILE = 1 << 2, BY_ID = 1 << 3 } Naming;

static int place_of(const Writers *writers, LogWriter writer)
{
    const MapEntry *entry = map_find(&writers->places, &writer, sizeof writer);
    return entry ? (int)entry->number - 1 : -1;
}

static void set_place(Writers *writers, LogWriter writer, int place)
{
    map_insert(&writers->places, &writer, sizeof writer)->number = place + 1;
}

static int find_or_add(Writers *writers, LogWriter writer)
{
    int place = place_of(writers, writer);
    if (place >= 0)
        return place;
    /* A process has no rank until it joins its group. */
    place =
        writer.id ? place_of(writers, (LogWriter){writer.file, writer.label, -1, writer.id}) : -1;
    if (place < 0 || writers->all.items[place].rank >= 0) {
        writers->overflow = writers->all.count == WRITER_LIMIT;
        if (writers->overflow)
            return WRITER_LIMIT - 1;
        place = writers->all.count;
        vec_push(&writers->all, writer);
    }
    writers->all.items[place] = writer;
    set_place(writers, writer, place);
    return place;
}

void writers_begin_file(Writers *writers, const char *file)
{
    writers->file = file;
    writers->latest = 0;
}

static bool is_from_latest(const Writers *writers, const LogLine *line)
{
    LogWriter asked = writers->asked;
    if (!line->level && !line->label.length && line->rank < 0)
        return true;
    return line->rank == asked.rank && (!line->level || line->process == asked.id) &&
           (asked.label ? slice_is(line->label, asked.label) : !line->label.length);
}

int writers_of_line(Writers *writers, Context *context, const LogLine *line)
{
    if (writers->latest && is_from_latest(writers, line))
        return writers->latest - 1;
    /* A program's numbered lines look labelled too, and must leave room for real writers. */
    if (writers->overflow || (!line->level && writers->all.count > WRITER_LIMIT / 2))
        return MAX(writers->latest - 1, 0);
    LogWriter writer = {writers->file, text_keep(context, line->label), line->rank, line->process};
    LogWriter any = {writer.file, writer.label, writer.rank, ANY_ID};
    int place = line->level ? -1 : place_of(writers, any);
    place = place >= 0 ? place : find_or_add(writers, writer);
    if (line->level)
        set_place(writers, any, place);
    if (line->level || (!writer.label && writer.rank < 0)) {
        writers->latest = place + 1;
        writers->asked = writer;
    }
    return place;
}

int writers_with_rank(Writers *writers, int place, int rank)
{
    LogWriter writer = writers->all.items[place];
    if (rank < 0 || rank == writer.rank)
        return place;
    writer.rank = rank;
    return find_or_add(writers, writer);
}

bool writers_is_lower(const Writers *writers, int place, int other)
{
    return (unsigned)writers->all.items[place].rank < (unsigned)writers->all.items[other].rank;
}

/* Empty if the log says nothing of that kind about it. */
static const char *name_by(Context *context, LogWriter writer, Naming naming)
{
    Buffer name = {0};
    if (naming & BY_RANK && writer.rank >= 0)
        buffer_printf(&name, " of rank %d", writer.rank);
    if (naming & BY_ID && writer.id)
        buffer_printf(&name, " of process %d", writer.id);
    if (naming & BY_LABEL && writer.label)
        buffer_printf(&name, " of %s", writer.label);
    if (naming & BY_FILE && writer.file)
        buffer_printf(&name, " of %s", writer.file);
    const char *text = context_string(context, name.length ? name.data + strlen(" of ") : "");
    buffer_free(&name);
    return text;
}

void writers_name(const Writers *writers, Context *context, const IdList *places, StringList *names)
{
    static const Naming namings[] = {
        BY_RANK, BY_LABEL,        BY_RANK | BY_LABEL, BY_ID,
        BY_FILE, BY_RANK | BY_ID, BY_LABEL | BY_ID,   BY_RANK | BY_ID | BY_LABEL | BY_FILE};
    int first = names->count;
    bool are_distinct = false;
    for (int i = 0; !are_distinct && i < COUNT_OF(namings); i++) {
        Map taken = {0};
        map_insert(&taken, "", 0);
        names->count = first;
        FOR_EACH (place, places) {
            const char *name = name_by(context, writers->all.items[*place], namings[i]);
            map_insert(&taken, name, strlen(name));
            vec_push(names, *name ? name : "the lines with no prefix");
        }
        are_distinct = (int)taken.count > places->count;
        map_free(&taken);
    }
}

const char *writers_name_one(const Writers *writers, Context *context, int place)
{
    LogWriter writer = writers->all.items[place];
    const char *name = name_by(context, writer, BY_RANK | BY_LABEL);
    name = *name || writers->all.count == 1 ? name : name_by(context, writer, BY_FILE);
    return *name ? name : NULL;
}

void writers_free(Writers *writers)
{
    vec_free(&writers->all);
    map_free(&writers->places);
}
