/* Signs that a log was changed on its way here, so that an answer from it would be wrong. */
#pragma once

#include "analysis/logs/lines.h"
#include "ir/hash.h"

/* What all the lines of one message share. */
typedef struct {
    double time;
    int writer, column;
    Hash id;
} MessageMark;

enum { WIDTHS_COUNTED = 1024 };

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
    /* Lines with a prefix: by their reach if a bare one follows within their message, and by their
     * width if no bare one follows at all. */
    int broken[WIDTHS_COUNTED], whole[WIDTHS_COUNTED];
    size_t lone_reaches[2]; /* the longest of those broken by a single word */
    bool is_lone_word;      /* the bare line after the latest */
    int64_t first_broken, first_cut, first_bare, first_cut_prefix; /* line numbers, or 0 */
    int64_t cut_records, cut_prefixes;
    bool has_payloads, is_cut;
    const char *omitter; /* who says that it left lines out; or NULL */
} Damage;

void damage_take_line(Damage *damage, const LogLine *line);
/* What befell the file, and what to do about it; or NULL. */
const char *damage_describe(const Damage *damage, Context *context);
/* A sentence on what is missing from a file that can be read all the same; or NULL. */
const char *damage_describe_gap(const Damage *damage, Context *context, const char *file);
/* What befell a log whose start shows that its line breaks are lost. */
const char *damage_to_line_ends(Slice start);
