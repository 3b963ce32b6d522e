#include "analysis/logs/damage.h"

/* Terminals count characters where we count bytes, so a full line may fall this short. */
enum { WIDTH_SLACK = 8, NARROW_WIDTH = 120, PAYLOAD_KEY_REACH = 64 };

#define SAVE_IT "save the log with 2>FILE rather than copying it from a terminal"
#define AS_WRITTEN "give the file as PyTorch wrote it"

static MessageMark mark_of(const LogLine *line)
{
    MessageMark mark = {line->time, line->process, line->column};
    for (size_t i = 0; i < line->id.length; i++)
        mark.id = mark.id * 31 + (unsigned char)line->id.start[i];
    return mark;
}

static bool same_mark(MessageMark a, MessageMark b)
{
    return a.time == b.time && a.process == b.process && a.column == b.column && a.id == b.id;
}

static size_t width_of(const LogLine *line)
{
    return (size_t)line->column + line->text.length;
}

/* A message is written at once, so a bare line in the middle of it is not the program's own. */
static void note_broken_message(Damage *damage)
{
    size_t *reaches = damage->reaches;
    damage->first_broken = damage->first_broken ? damage->first_broken : damage->number;
    reaches[1] = MAX(reaches[1], MIN(reaches[0], damage->reach));
    reaches[0] = MAX(reaches[0], damage->reach);
}

/* A record is judged by the line after it, since a program that is killed cuts its last one. */
static void judge_record(Damage *damage, const LogLine *next)
{
    if (damage->is_open_record && !damage->cut_records++)
        damage->first_cut = damage->number;
    if (damage->awaits_payload && *next->text.start == '\t')
        damage->has_payloads = true;
    else if (damage->awaits_payload && !damage->first_bare)
        damage->first_bare = damage->number;
}

static void take_prefixed(Damage *damage, const LogLine *line)
{
    Slice text = line->text;
    MessageMark mark = mark_of(line);
    /* The short format has no time, and no prefix on a message's later lines. */
    if (damage->reach && (line->time > 0 || line->level == 'J') && same_mark(mark, damage->mark))
        note_broken_message(damage);
    damage->mark = mark;
    damage->number = line->number;
    damage->width = width_of(line);
    damage->widest = MAX(damage->widest, damage->width);
    damage->reach = 0;
    bool is_record = !line->channel.length && !line->id.length && starts_with(text.start, "{\"");
    damage->is_open_record = is_record && text.start[text.length - 1] != '}';
    damage->awaits_payload =
        is_record &&
        strstr(slice_end(text) - MIN(text.length, PAYLOAD_KEY_REACH), "\"has_payload\"");
}

void damage_take_line(Damage *damage, const LogLine *line)
{
    if (!line->level && !line->text.length)
        return;
    if (log_line_has_cut_prefix(line) && !damage->cut_prefixes++)
        damage->first_cut_prefix = line->number;
    if (damage->is_latest)
        judge_record(damage, line);
    if (line->level) {
        take_prefixed(damage, line);
    } else if (damage->is_latest && *line->text.start != '\t') {
        damage->reach = damage->width + 1 + strcspn(line->text.start, " ");
        damage->widest = MAX(damage->widest, width_of(line));
    }
    damage->is_latest = line->level;
}

const char *damage_describe(const Damage *damage, Context *context)
{
    if (damage->cut_records > 1)
        return context_printf(context,
                              "its records are wrapped or cut short, as at line %lld; " AS_WRITTEN,
                              (long long)damage->first_cut);
    if (damage->first_bare && !damage->has_payloads)
        return context_printf(context,
                              "the lines under its records, as under line %lld, are missing or no "
                              "longer start with a tab; " AS_WRITTEN,
                              (long long)damage->first_bare);
    if (damage->reaches[1] && damage->reaches[1] + WIDTH_SLACK >= damage->widest)
        return context_printf(
            context, "its lines are wrapped at about %zu columns, as at line %lld; " SAVE_IT,
            damage->widest, (long long)damage->first_broken);
    if (damage->cut_prefixes > 2 && damage->widest < NARROW_WIDTH)
        return context_printf(
            context, "its lines are wrapped inside their prefixes, as at line %lld; " SAVE_IT,
            (long long)damage->first_cut_prefix);
    return NULL;
}

const char *damage_to_line_ends(Slice start)
{
    Slice text = {start.start, start.length - (start.length && slice_end(start)[-1] == '\n')};
    if (slice_find(text, "\n"))
        return NULL;
    if (text.length == start.length && slice_find(text, "\r"))
        return "its lines end in carriage returns alone; save it with LF or CRLF";
    bool is_quoted = text.length && (strchr("'\"", *text.start) || starts_with(text.start, "b'") ||
                                     starts_with(text.start, "b\""));
    return is_quoted && slice_find(text, "\\n")
               ? "its line breaks are escaped; print() the log rather than its repr"
               : NULL;
}
