/* Keys ask for requests, and views answer requests. One table ties them, and makes the help. */
#pragma once

#include "tui/page.h"

typedef enum {
    REQUEST_NONE,
#define X(name, key, other_key, label, help) REQUEST_##name,
#define HEADING(title)
#include "tui/keys.def"
#undef HEADING
#undef X
} Request;

Request keys_request(Key key);
void keys_fill_help(Page *page);
/* Edits a line of text, if the key is one that does. */
void keys_edit(Key key, Buffer *text);
