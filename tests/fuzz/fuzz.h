/* Fuzz targets. Each takes any bytes as a tool would take a file. Refusing them is fine; a finding
 * is a crash, a hang, a leak or a broken promise. */
#pragma once

#include "cli/command.h"

typedef struct {
    Command command;      /* with no options: its context, diagnostic, notes and answer */
    const Source *source; /* the bytes */
    const char *path;     /* of the file that holds them, once one is asked for */
} Probe;

/* libFuzzer's entry. It runs the target that the variable FUZZ_TARGET names. */
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length);

/* For the readers that open a file themselves. */
const char *probe_path(Probe *probe);
/* Aborts with the probe's diagnostic, unless the promise was kept. */
void probe_require(Probe *probe, bool kept, const char *promise);
void probe_require_same(const Buffer *first, const Buffer *second, const char *promise);
const Source *probe_source(Probe *probe, const Buffer *text);

/* Each returns false, with a diagnostic, if the bytes were refused. */
#define X(name) bool fuzz_##name(Probe *probe);
#include "tests/fuzz/targets.def"
#undef X
