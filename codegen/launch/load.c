/* An exported model, which has its plans and no compiler. Only libirscope-runtime has this file. */
#include <omp.h>

#include "codegen/launch/image.h"
#include "codegen/launch/model.h"
#include "codegen/launch/threads.h"

typedef struct {
    IrscopeModel model;
    Diagnostic diagnostic;
    Image image;
    const char *modules;
    int next_function;
    VEC(LaunchPlan) plans;
} Loader;

static bool refuse_call(IrscopeModel *model, IrscopeOutputs *outputs)
{
    (void)outputs;
    Buffer call = {0};
    datum_print((Datum){DATUM_TUPLE, .list = &model->arguments.inputs}, &call);
    diagnose(model->diagnostic, "the model was exported with no plan for the call %s", call.data);
    buffer_free(&call);
    return false;
}

static void unload(IrscopeModel *model)
{
    Loader *loader = (Loader *)model;
    model_close(model);
    FOR_EACH (plan, &loader->plans)
        launch_plan_free(plan);
    vec_free(&loader->plans);
    free(loader);
}

static bool link_nest(Loader *loader, LaunchNest *nest)
{
    Machine *machine = &loader->model.machine;
    if (!nest->routine) {
        nest->code.cpu = loader->image.source->functions[loader->next_function++];
        return true;
    }
    return (machine->library ||
            (machine->library = library_load(loader->modules, &loader->diagnostic))) &&
           (nest->prepared = machine_prepare_routine(machine, nest->routine, &loader->diagnostic));
}

static bool read_plans(void *state)
{
    Loader *loader = state;
    int start[2]; /* the version, and the number of plans */
    image_pass(&loader->image, start, sizeof start);
    if (start[0] != IMAGE_VERSION)
        return diagnose(&loader->diagnostic,
                        "the model was exported by another version of irscope");
    vec_extend(&loader->plans, start[1]);
    bool ok = true;
    FOR_EACH (plan, &loader->plans) {
        Slice signature = {0};
        image_pass_plan(&loader->image, &signature, plan);
        map_insert(&loader->model.plans, signature.start, signature.length)->pointer = plan;
        FOR_EACH (launch, &plan->launches) {
            for (int i = 0; ok && i < launch->nest_count; i++)
                ok = link_nest(loader, &launch->nests[i]);
        }
    }
    return ok;
}

IrscopeModel *irscope_load(const IrscopeExport *exported, const char *modules, IrscopeError *error)
{
    static const ModelOwner owner = {refuse_call, unload};
    static const Backend threads = {
        .share = threads_share, omp_get_max_threads, omp_set_num_threads};
    Loader *loader = model_allocate(sizeof *loader, error);
    if (!loader)
        return NULL;
    *loader = (Loader){{&owner, &loader->diagnostic, {&threads}}, .image = {exported}, modules};
    if (model_attempt(&loader->model, read_plans, loader, error))
        return &loader->model;
    unload(&loader->model);
    return NULL;
}
