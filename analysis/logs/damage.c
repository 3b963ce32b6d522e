#include "analysis/logs/damage.h"

/* Terminals count characters where we count bytes, so a full line may fall this short. */
enum { WIDTH_SLACK = 8, WHOLE_SLACK = 2, NARROW_WIDTH = 120, PAYLOAD_KEY_REACH = 64 };

#define SAVE_IT "save the log with 2>FILE rather than copying it from a terminal"
#define AS_WRITTEN "give the file as PyTorch wrote it"

static bool same_mark(MessageMark a, MessageMark b)
{
    return a.time == b.time && a.writer == b.writer && a.column == b.column && a.id == b.id;
}

static size_t width_of(const LogLine *line)
{
    return (size_t)line->column + line->text.length;
}

static void count_at(int *counts, size_t width)
{
    int *count = &counts[MIN(width, WIDTHS_COUNTED - 1)];
    *count += *count < INT32_MAX;
}

static void note_broken_message(Damage *damage)
{
    size_t *reaches = damage->lone_reaches, reach = damage->is_lone_word ? damage->reach : 0;
    damage->first_broken = damage->first_broken ? damage->first_broken : damage->number;
    count_at(damage->broken, damage->reach);
    reaches[1] = MAX(reaches[1], MIN(reaches[0], reach));
    reaches[0] = MAX(reaches[0], reach);
}

/* A bare line within a message is either the end of a wrapped line, or other output that was
 * collected with it. Wrapping breaks only lines of full width, and nearly all of those. Where it
 * barely touches the longest lines, it leaves single words. */
static bool is_wrapped(const Damage *damage)
{
    int64_t full = 0, short_broken = 0, full_whole = 0;
    size_t widest = MIN(damage->widest, WIDTHS_COUNTED - 1);
    for (size_t width = 0; width < WIDTHS_COUNTED; width++) {
        bool is_full = width + WIDTH_SLACK >= widest;
        *(is_full ? &full : &short_broken) += damage->broken[width];
        full_whole += width + WHOLE_SLACK >= widest ? damage->whole[width] : 0;
    }
    size_t lone = damage->lone_reaches[1];
    return (full >= 2 && full > short_broken + full_whole) ||
           (lone && lone + WIDTH_SLACK >= widest && !short_broken);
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

static bool is_record(const LogLine *line)
{
    return line->level && !line->channel.length && !line->id.length &&
           starts_with(line->text.start, "{\"");
}

static void take_prefixed(Damage *damage, const LogLine *line)
{
    Slice text = line->text;
    MessageMark mark = {line->time, line->writer, line->column,
                        hash_bytes(line->id.start, line->id.length)};
    /* The short format has no time, and no prefix on a message's later lines. */
    if (damage->reach && (line->time > 0 || line->level == 'J') && same_mark(mark, damage->mark))
        note_broken_message(damage);
    else if (!damage->reach && damage->width)
        count_at(damage->whole, damage->width);
    damage->mark = mark;
    damage->number = line->number;
    damage->width = width_of(line);
    damage->widest = MAX(damage->widest, damage->width);
    damage->reach = 0;
    damage->is_open_record = is_record(line) && text.start[text.length - 1] != '}';
    damage->awaits_payload =
        is_record(line) &&
        strstr(slice_end(text) - MIN(text.length, PAYLOAD_KEY_REACH), "\"has_payload\"");
}

static const char *omitter_of(const LogLine *line)
{
    const char *text = line->text.start;
    if (line->level)
        return line->label.length && strstr(text, "x across cluster]")
                   ? "Ray, unless RAY_DEDUP_LOGS=0 is set,"
                   : NULL;
    if (starts_with(text, "Streaming output truncated to the last "))
        return "Colab";
    return starts_with(text, "Job's log exceeded limit of ") ? "GitLab" : NULL;
}

/* The program's own last line may well have no line break, as a progress bar has none. A record
 * shows by its own end whether it is whole. */
static bool is_cut(const Damage *damage, const LogLine *line)
{
    const char *text = line->text.start;
    bool begins_prefix = *text == '[' || (strchr("VIWEC", *text) && is_digit(text[1]));
    return line->is_unended && !is_record(line) &&
           (line->level || line->rank >= 0 || *text == '\t' || begins_prefix || !damage->width);
}

void damage_take_line(Damage *damage, const LogLine *line)
{
    if (!line->level && !line->text.length)
        return;
    damage->is_cut = is_cut(damage, line);
    damage->omitter = damage->omitter ? damage->omitter : omitter_of(line);
    if (log_line_has_cut_prefix(line) && !damage->cut_prefixes++)
        damage->first_cut_prefix = line->number;
    if (damage->is_latest)
        judge_record(damage, line);
    if (line->level) {
        take_prefixed(damage, line);
    } else if (damage->is_latest && *line->text.start != '\t') {
        size_t word = strcspn(line->text.start, " ");
        damage->reach = damage->width + 1 + word;
        damage->is_lone_word = line->text.length <= MAX(word, WIDTH_SLACK - 1);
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
    if (is_wrapped(damage))
        return context_printf(
            context, "its lines are wrapped at about %zu columns, as at line %lld; " SAVE_IT,
            damage->widest, (long long)damage->first_broken);
    if (damage->cut_prefixes > 2 && damage->widest < NARROW_WIDTH)
        return context_printf(
            context, "its lines are wrapped inside their prefixes, as at line %lld; " SAVE_IT,
            (long long)damage->first_cut_prefix);
    return NULL;
}

const char *damage_describe_gap(const Damage *damage, Context *context, const char *file)
{
    if (damage->cut_records == 1)
        return context_printf(context, "the record at line %lld of %s is cut short, and left out",
                              (long long)damage->first_cut, file);
    if (damage->omitter)
        return context_printf(context, "%s leaves lines out, and has done so in %s",
                              damage->omitter, file);
    if (damage->is_cut || (damage->is_latest && (damage->is_open_record || damage->awaits_payload)))
        return context_printf(context, "%s seems cut short: its last line is unfinished", file);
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
