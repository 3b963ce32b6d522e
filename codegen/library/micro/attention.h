/* The loops of attention. Scores have a row for each key and a lane for each query, so a softmax
 * runs down whole vectors, and the keys and values need no layout of their own. */
#pragma once

#include "ir/dtype.h"

enum {
    BAND_VECTORS = 3,               /* of queries, which go through the keys together */
    BAND_LIMIT = 16 * BAND_VECTORS, /* those queries, in the widest vectors */
    FEW_QUERIES = 4,                /* up to so many share each vector with several keys */
};

/* Rows that fill whole vectors. */
typedef struct {
    const void *at;
    int64_t pitch;
    Dtype dtype;
} Lines;

enum { FETCH_LIMIT = 16 };

/* Rows of memory that will soon be needed. */
typedef struct {
    const char *at;
    int64_t pitch, size; /* of a row, in bytes */
    int64_t rows;
} Fetch;

/* A product fetches a little of the last one before each of its tiles. */
typedef struct {
    Fetch items[FETCH_LIMIT];
    int count;
    int64_t pace; /* in bytes */
} Fetches;

/* Only with FEW_QUERIES rows or fewer may `right` be narrow. */
typedef struct {
    int64_t rows, depth, columns; /* the last is rounded up to whole vectors */
    float *result;
    int64_t result_pitch;
    const float *left;
    int64_t left_pitch, left_step; /* from row to row, and from term to term */
    Lines right;
    const float *kept; /* for each row, what part of the old result is added; or NULL */
    Fetches *fetches;  /* or NULL */
    /* Or NULL. Each row is then multiplied by its own, and goes to `target` and not to `result`. */
    const float *factors;
    float *target;
    int64_t target_pitch;
} BlockProduct;

typedef enum {
    MASK_NONE,
    MASK_ADDS,
    MASK_ADDS_FLAGS, /* a zero stands for -inf, and anything else for 0 */
    MASK_HIDES,      /* where it is zero, even a NaN */
} MaskKind;

/* The products of some keys and queries, and what makes scores of them. */
typedef struct {
    float *at; /* with room for the last vector */
    int64_t key_count;
    int64_t width; /* whole vectors, or else 1, 2 or 4 */
    float scale;
    MaskKind mask_kind;
    const float *mask;        /* laid out as the scores are */
    const int32_t *last_keys; /* that each query sees; or NULL */
} Scores;

/* The softmaxes of a band's queries, as far as they have come. */
typedef struct {
    float peaks[BAND_LIMIT];  /* the largest scores */
    float totals[BAND_LIMIT]; /* of the weights */
    float kept[BAND_LIMIT];   /* what part of its worth an earlier weight had after the last step */
} Softmaxes;

typedef struct AttentionLoops {
    void (*multiply)(const BlockProduct *product);
    /* Sets the products for a few queries, whose rows are Floats. What lies `ahead` bytes on from
     * each key is fetched meanwhile. */
    void (*dot)(const Scores *scores, Lines queries, int64_t query_count, Lines keys, int64_t depth,
                intptr_t ahead);
    /* Takes these keys into the softmaxes, and leaves their weights, which are
     * exp(score - peak) / 2 ** headroom. */
    void (*weigh)(const Scores *scores, Softmaxes *softmaxes, int headroom);
    /* For whole vectors of queries. Leaves their weights, and turns the gradients of those into the
     * gradients of the products. `means` are those of the former, under the weights. */
    void (*differentiate)(const Scores *scores, float *gradients, const float *log_sums,
                          const float *means);
    /* Of rows of `columns` Floats, rounded up to whole vectors. */
    void (*dot_rows)(float *sums, const float *a, const float *b, int64_t pitch, int64_t count,
                     int64_t columns);
} AttentionLoops;
