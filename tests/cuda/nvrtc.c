/* A stand-in for NVRTC. It builds the source with the host's C++ compiler, under AddressSanitizer
 * and UBSan, and gives code that names the shared object, as launch.c reads it. Those are kept in
 * EMULATOR_CACHE. */
#include <nvrtc.h>
#include <stdio.h>
#include <unistd.h>

#include "ir/buffer.h"
#include "tests/cuda/device.h"

struct _nvrtcProgram {
    Buffer source, path, log, ptx, cubin;
};

/* Those of CUDA 13.0. */
static const int architectures[] = {75, 80, 86, 87, 88, 89, 90, 100, 103, 110, 120, 121};

nvrtcResult nvrtcGetNumSupportedArchs(int *count)
{
    *count = COUNT_OF(architectures);
    return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetSupportedArchs(int *numbers)
{
    memcpy(numbers, architectures, sizeof architectures);
    return NVRTC_SUCCESS;
}

/* 0 unless the options name one that is known. */
static int find_architecture(int count, const char *const *options, bool *is_virtual)
{
    long number = 0;
    for (int i = 0; i < count; i++) {
        if (strstr(options[i], "--gpu-architecture=") != options[i])
            continue;
        *is_virtual = strstr(options[i], "=compute_");
        REQUIRE(*is_virtual || strstr(options[i], "=sm_"));
        number = strtol(strchr(options[i], '_') + 1, NULL, 10);
    }
    for (int i = 0; i < COUNT_OF(architectures); i++) {
        if (architectures[i] == number)
            return architectures[i];
    }
    return 0;
}

/* A kernel's head starts its line: extern "C" __global__ void [__launch_bounds__(...)] NAME( */
static void add_entries(const char *source, Buffer *out)
{
    static const char head[] = "\nextern \"C\" __global__ void";
    for (const char *at = source; (at = strstr(at, head));) {
        char bounds[64] = "", name[256];
        int length = 0;
        at += strlen(head);
        sscanf(at, " __launch_bounds__(%63[^)])%n", bounds, &length);
        REQUIRE(sscanf(at + length, " %255[A-Za-z0-9_]", name) == 1);
        buffer_printf(out,
                      "extern \"C\" const EmulatedKernel emulated_%s =\n"
                      "    emulator::Entry<%s>::describe(%s);\n",
                      name, name, bounds);
    }
}

static unsigned long long hash(const char *text)
{
    unsigned long long sum = 0xcbf29ce484222325;
    for (; *text; text++)
        sum = (sum ^ (unsigned char)*text) * 0x100000001b3;
    return sum;
}

/* Others may be building the same source, so each file gets its name only once it is whole. */
static bool build(nvrtcProgram program, const char *stem)
{
    Buffer draft = {0}, command = {0};
    buffer_printf(&draft, "%s.%d", stem, (int)getpid());
    FILE *file = fopen(draft.data, "w");
    REQUIRE(file && fputs(program->source.data, file) >= 0 && fclose(file) == 0);
    buffer_printf(&command, "%s.cu", stem);
    REQUIRE(rename(draft.data, command.data) == 0);

    buffer_truncate(&command, 0);
    buffer_printf(&command, "LD_PRELOAD= %s -x c++ '%s.cu' -o '%s' 2>&1", EMULATOR_COMPILE, stem,
                  draft.data);
    FILE *output = popen(command.data, "r"); // NOLINT(cert-env33-c)
    REQUIRE(output);
    for (int character; (character = getc(output)) != EOF;)
        buffer_putc(&program->log, (char)character);
    bool is_built = pclose(output) == 0 && rename(draft.data, program->path.data) == 0;
    buffer_free(&draft);
    buffer_free(&command);
    return is_built;
}

nvrtcResult nvrtcCreateProgram(nvrtcProgram *program, const char *source, const char *name,
                               int header_count, const char *const *headers,
                               const char *const *header_names)
{
    (void)name;
    REQUIRE(header_count == 0 && !headers && !header_names);
    *program = NEW(struct _nvrtcProgram, 1);
    buffer_printf(&(*program)->source, "%s\n", source);
    add_entries(source, &(*program)->source);
    return NVRTC_SUCCESS;
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram program, int option_count, const char *const *options)
{
    REQUIRE(option_count == 0 || options);
    bool is_virtual = false;
    int architecture = find_architecture(option_count, options, &is_virtual);
    if (!architecture)
        return NVRTC_ERROR_INVALID_OPTION;
    Buffer stem = {0};
    buffer_printf(&stem, "%s/%016llx", EMULATOR_CACHE, hash(program->source.data));
    buffer_printf(&program->path, "%s.so", stem.data);
    bool is_built = access(program->path.data, R_OK) == 0 || build(program, stem.data);
    buffer_free(&stem);
    buffer_printf(&program->ptx, "ptx %d %d %s", architecture,
                  CUDA_VERSION + emulator_setting("EMULATOR_TOOLKIT_LEAD", 0), program->path.data);
    if (!is_virtual)
        buffer_printf(&program->cubin, "cubin%s", program->ptx.data + strlen("ptx"));
    return is_built ? NVRTC_SUCCESS : NVRTC_ERROR_COMPILATION;
}

nvrtcResult nvrtcDestroyProgram(nvrtcProgram *program)
{
    buffer_free(&(*program)->source);
    buffer_free(&(*program)->path);
    buffer_free(&(*program)->log);
    buffer_free(&(*program)->ptx);
    buffer_free(&(*program)->cubin);
    free(*program);
    *program = NULL;
    return NVRTC_SUCCESS;
}

#define TEXT_GETTERS(What, field)                                             \
    nvrtcResult nvrtcGet##What##Size(nvrtcProgram program, size_t *size)      \
    {                                                                         \
        *size = program->field.length + 1;                                    \
        return NVRTC_SUCCESS;                                                 \
    }                                                                         \
    nvrtcResult nvrtcGet##What(nvrtcProgram program, char *out)               \
    {                                                                         \
        memcpy(out, buffer_text(&program->field), program->field.length + 1); \
        return NVRTC_SUCCESS;                                                 \
    }

TEXT_GETTERS(ProgramLog, log)
TEXT_GETTERS(PTX, ptx)
TEXT_GETTERS(CUBIN, cubin)

const char *nvrtcGetErrorString(nvrtcResult result)
{
    return result == NVRTC_SUCCESS ? "NVRTC_SUCCESS" : "NVRTC_ERROR_COMPILATION";
}
