/* What stands in NVRTC's place in a library: the code that irbuild had it make. */
#include "codegen/cuda/driver/driver.h"
#include "codegen/standalone/image.h"

/* irbuild defines it: the architecture's number, a count, and that many programs. */
extern const char *const irscope_standalone_programs;

/* Machine code runs on the later GPUs of its major version, and PTX on all later ones. */
bool nvrtc_compile(const char *source, const char *architecture, Buffer *out, Buffer *report,
                   Diagnostic *diagnostic)
{
    (void)report;
    Image image = {irscope_standalone_programs};
    int capability = architecture_number(architecture), target, count;
    image_pass(&image, &target, sizeof target);
    image_pass(&image, &count, sizeof count);
    if (capability < target)
        return diagnose(diagnostic, "the library needs a GPU of sm_%d or later, and this is sm_%d",
                        target, capability);
    for (BuiltProgram program; count--;) {
        image_pass_program(&image, &program);
        if (strcmp(program.key, source) != 0)
            continue;
        if (capability / 10 == target / 10)
            buffer_append(out, program.cubin.start, program.cubin.length);
        else
            buffer_puts(out, program.ptx);
        return true;
    }
    return diagnose(diagnostic, "the library lacks a kernel that it needs");
}
