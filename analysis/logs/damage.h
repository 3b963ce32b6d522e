/* Signs that a log was changed on its way here, so that an answer from it would be wrong. */
#pragma once

#include "analysis/logs/lines.h"

/* What all the lines of one message share. */
typedef struct {
    double time;
    int process, column;
    unsigned id;
} MessageMark;

/* Of one file. Zeroed, it is ready. */
typedef struct {
    /* The latest line with a prefix. */
    MessageMark mark;
    int64_t number;
    size_t width;
    bool is_latest; /* no text has followed it */
    size_t reach;   /* its width with the first word of the bare line after it; or 0 */
    bool is_open_record, awaits_payload;

    size_t widest;
    size_t reaches[2]; /* the longest of lines that were broken in the middle of a message */
    int64_t first_broken, first_cut, first_bare, first_cut_prefix; /* line numbers, or 0 */
    int64_t cut_records, cut_prefixes;
    bool has_payloads;
} Damage;

void damage_take_line(Damage *damage, const LogLine *line);
/* What befell the file, and what to do about it; or NULL. */
const char *damage_describe(const Damage *damage, Context *context);
/* The same for a log whose start shows that its line breaks are lost. */
const char *damage_to_line_ends(Slice start);
