/* irscope_export: a model's plans as an image, in one object file with their kernels. */
#include <ctype.h>

#include "codegen/launch/image.h"
#include "codegen/runtime/session.h"
#include "ir/file.h"

enum { IMAGE_LIMIT = 2000000000 }; /* code reaches its data by offsets of 32 bits */

typedef struct {
    Session *session;
    const char *name, *path;
    Image image;
    StringList functions;
    Buffer object;
} Exporter;

static bool is_identifier(const char *name)
{
    const char *at = name;
    while (isalnum((unsigned char)*at) || *at == '_')
        at++;
    return *name && !*at && !isdigit((unsigned char)*name);
}

static void add_plan(Exporter *exporter, Slice signature, LaunchPlan *plan)
{
    image_pass_plan(&exporter->image, &signature, plan);
    FOR_EACH (launch, &plan->launches) {
        for (int i = 0; i < launch->nest_count; i++) {
            Buffer name = {0};
            if (launch->nests[i].routine)
                continue;
            kernel_name_nest(&(Kernel){.number = launch->kernel}, i, &name);
            vec_push(&exporter->functions,
                     context_take(exporter->session->job.input->context, &name));
        }
    }
}

static bool write_export(void *state)
{
    Exporter *exporter = state;
    Session *session = exporter->session;
    Machine *machine = &session->model.machine;
    Diagnostic *diagnostic = session->diagnostic;
    const Map *plans = &session->model.plans;
    if (!is_identifier(exporter->name))
        return diagnose(diagnostic, "'%s' is not a name in C", exporter->name);
    if (!machine->backend)
        return diagnose(diagnostic, "only a model on the llvm back end can be exported");
    if (!plans->count)
        return diagnose(diagnostic, "there is no plan to export: prepare or make each call first");
    image_pass(&exporter->image, (int[]){IMAGE_VERSION, (int)plans->count}, sizeof(int[2]));
    MAP_FOR_EACH (entry, plans) {
        if (!entry->pointer)
            return diagnose(
                diagnostic,
                "a call has no launch plan, and so cannot be exported: it failed, is still "
                "being profiled, branches on its data or has an interpreted operator");
        add_plan(exporter, (Slice){entry->key, entry->length}, (LaunchPlan *)entry->pointer);
    }
    if (exporter->image.bytes.length > IMAGE_LIMIT)
        return diagnose(diagnostic, "an export holds 2 GB at most: pass the weights as inputs");
    return machine_open_backend(machine, diagnostic) &&
           machine->backend->write_object(machine->session, exporter->name, &exporter->image.bytes,
                                          &exporter->functions, &exporter->object, diagnostic) &&
           file_write(session->job.input->context, exporter->path, exporter->object.data,
                      exporter->object.length, diagnostic);
}

bool irscope_export(IrscopeModel *model, const char *name, const char *path, IrscopeError *error)
{
    Exporter exporter = {session_of(model), name, path};
    bool ok = model_attempt(model, write_export, &exporter, error);
    buffer_free(&exporter.image.bytes);
    map_free(&exporter.image.constants);
    vec_free(&exporter.functions);
    buffer_free(&exporter.object);
    return ok;
}
