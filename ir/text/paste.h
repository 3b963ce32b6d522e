/* What surrounds a graph in a file that someone saved or pasted, and what can happen to it. */
#pragma once

#include "ir/text/scanner.h"

/* How the UTF-8 of full-width punctuation starts. */
#define FULL_WIDTH "\xef\xbc"

/* Fails, saying what the file is instead, unless it is UTF-8 text. */
bool paste_check_text(const Source *source, bool *has_controls, Diagnostic *diagnostic);
/* The same, but lines may end in any way. */
bool paste_check_utf8(const Source *source, bool *has_controls, Diagnostic *diagnostic);

/* A copy with Markdown fences blanked, and the prose that stands outside them or above the first
 * line of content. Positions are kept. A text with no content is left for its reader to refuse. */
const Source *paste_without_prose(Context *context, const Source *source,
                                  bool (*is_content)(Slice line));

/* A test of content for JSON. */
bool paste_opens_object(Slice line);

/* The `graph(` of the first header on a line after `from`'s, or on any line if `from` is NULL. */
const char *paste_find_graph(const Source *source, const char *from);
/* For a text with no header: says what it is instead, and returns false. */
bool paste_diagnose_no_graph(const Source *source, Diagnostic *diagnostic);

/* Whether the line's first value is declared as FX does it: %x : [num_users=1] */
bool paste_counts_users(Slice line);

/* Prefixes are compared with any number standing for any other, as timestamps need. */
Slice paste_shared_prefix(Slice lead, const char *line);
/* Past the prefix, or `line` itself where it has none. */
const char *paste_skip_prefix(Slice prefix, const char *line);

/* Whether the rest of the line is an error's `~~~ <--- HERE`, or tmux's `[12/900]`. */
bool paste_is_marker(const char *at);
/* Why the text at a syntax error looks as it does, or NULL. */
const char *paste_name_damage(const char *at);
