#include "tests/fuzz/fuzz.h"

#include <unistd.h>

typedef bool Target(Probe *probe);

static Target *chosen_target(void)
{
    const char *chosen = getenv("FUZZ_TARGET");
#define X(name)                               \
    if (chosen && strcmp(chosen, #name) == 0) \
        return fuzz_##name;
#include "tests/fuzz/targets.def"
#undef X
    fputs("FUZZ_TARGET must be one of the names in tests/fuzz/targets.def\n", stderr);
    exit(2);
}

const char *probe_path(Probe *probe)
{
    static const char suffix[] = ".json"; /* which only a pipeline needs */
    if (probe->path)
        return probe->path;
    const char *folder = getenv("TMPDIR");
    Buffer path = {0};
    buffer_printf(&path, "%s/fuzz-XXXXXX%s", folder ? folder : "/tmp", suffix);
    int file = mkstemps(path.data, sizeof suffix - 1);
    ssize_t length = (ssize_t)probe->source->length;
    if (file < 0 || write(file, probe->source->text, length) != length || close(file) != 0) {
        perror(path.data);
        exit(2);
    }
    return probe->path = context_take(probe->command.context, &path);
}

void probe_require(Probe *probe, bool kept, const char *promise)
{
    if (kept)
        return;
    Buffer why = {0};
    diagnostic_render(&probe->command.diagnostic, "fuzz", &why);
    fprintf(stderr, "broken promise: %s\n%s", promise, buffer_text(&why));
    abort();
}

void probe_require_same(const Buffer *first, const Buffer *second, const char *promise)
{
    if (strcmp(buffer_text(first), buffer_text(second)) == 0)
        return;
    fprintf(stderr, "broken promise: %s\n%s\nbecame\n%s\n", promise, buffer_text(first),
            buffer_text(second));
    abort();
}

const Source *probe_source(Probe *probe, const Buffer *text)
{
    return source_from_text(probe->command.context, "printed", buffer_text(text), text->length);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    Context *context = context_new();
    Probe probe = {{.context = context},
                   source_from_text(context, "input", (const char *)bytes, length)};
    Command *command = &probe.command;
    if (!chosen_target()(&probe)) {
        probe_require(&probe, *command->diagnostic.message, "a refusal gives its cause");
        diagnostic_render(&command->diagnostic, "fuzz", &command->answer.text);
    }
    if (probe.path)
        unlink(probe.path);
    buffer_free(&command->answer.text);
    vec_free(&command->notes);
    context_free(context);
    return 0;
}
