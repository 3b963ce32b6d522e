/* Cuts a stream of JSON into values that are small enough to hand to cJSON, which cannot stream.
 * Lines of other text may stand between the documents. */
#pragma once

#include <stdio.h>

#include "ir/text/scanner.h"

enum { JSON_DEPTH_KEPT = 8 };

typedef enum {
    PIECE_END,
    PIECE_TEXT,   /* a line that is no JSON, with its line break; a long one comes in parts */
    PIECE_VALUE,  /* whose brackets and quotes balance */
    PIECE_BROKEN, /* what was read of a value or document that breaks off, or is too long */
} PieceKind;

/* It lasts until the next is read. */
typedef struct {
    PieceKind kind;
    Slice text;
    const char
        *path;     /* of a value: its keys, and an empty one for a list, as in "/cells//source" */
    bool is_first; /* it follows no comma in a list */
    int64_t line;  /* on which it starts */
} JsonPiece;

typedef struct {
    /* The caller zeroes it all, and sets these. */
    FILE *file;   /* or NULL, if `input` is all that there is */
    Buffer input; /* what has been read of the file already */
    /* Whether to give the value at a path. If one inside it is wanted too, that one wins. */
    bool (*is_wanted)(const char *path, char opener);

    size_t next;
    int64_t lines;
    bool is_mid_line;
    int depth;
    struct {
        size_t path_length;
        bool is_object;
    } levels[JSON_DEPTH_KEPT];
    Buffer path, value;
    char last_mark; /* the latest bracket, comma or colon */
    bool is_taking;
    int value_depth;
    JsonPiece piece;
} JsonStream;

JsonPiece json_stream_next(JsonStream *stream);
/* The file stays open. */
void json_stream_free(JsonStream *stream);
