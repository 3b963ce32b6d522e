/* bandwidth MEGABYTES PERCENT: how fast kernels move tensors of that size, against a copy within
 * the GPU. It exits 1 if one falls short of that share of the copy's speed. */
#include "cli/input.h"
#include "codegen/runtime/caller.h"
#include "ir/text/read.h"

enum { COLUMNS = 1024, ROWS_IN_MEGABYTE = (1 << 20) / COLUMNS / sizeof(float), RUNS = 21 };

typedef struct {
    const char *name;
    int passes;       /* how many whole tensors it reads and writes */
    const char *body; /* that makes %out of %x and %y */
} Workload;

static const Workload workloads[] = {
    {"x * 3 + 1", 2,
     "  %three : int = prim::Constant[value=3]()\n"
     "  %scaled : Tensor = aten::mul(%x, %three)\n"
     "  %out : Tensor = aten::add(%scaled, %one, %one)\n"},
    {"relu(x + y)", 3,
     "  %sum : Tensor = aten::add(%x, %y, %one)\n"
     "  %out : Tensor = aten::relu(%sum)\n"},
    {"x.sum(1)", 1,
     "  %dims : int[] = prim::ListConstruct(%one)\n"
     "  %keeps : bool = prim::Constant[value=0]()\n"
     "  %out : Tensor = aten::sum(%x, %dims, %keeps, %none)\n"},
    {"x.softmax(1)", 2, "  %out : Tensor = aten::softmax(%x, %one, %none)\n"},
};

static bool read_workload(Command *command, const Workload *workload, int rows, Input *input)
{
    Context *context = command->context;
    const char *text = context_printf(context,
                                      "graph(%%x : Tensor, %%y : Tensor):\n"
                                      "  %%one : int = prim::Constant[value=1]()\n"
                                      "  %%none : NoneType = prim::Constant()\n"
                                      "%s  return (%%out)\n",
                                      workload->body);
    command->options.call.count = 0;
    vec_push(&command->options.call,
             context_printf(context, "Float(%d, %d), Float(%d, %d)", rows, COLUMNS, rows, COLUMNS));
    input->path = workload->name;
    return graph_read(context, source_from_text(context, workload->name, text, strlen(text)), 1,
                      &input->dump, &command->diagnostic) &&
           input_prepare(input, command, "native");
}

static bool time_workload(Command *command, const Workload *workload, int rows, double *ms)
{
    Input input = {0};
    InputData data = {NULL, true, 1};
    Session session = {.backend = "cuda", &data, &command->notes, &command->diagnostic};
    bool is_read = read_workload(command, workload, rows, &input);
    session.job = input.job;
    const Call *call = input.program.calls.items;
    Caller caller = {&session};
    bool is_timed = is_read && session_open(&session) && caller_warm(&caller, call) &&
                    caller_time(&caller, call, RUNS, ms);
    caller_free(&caller);
    session_free(&session);
    input_data_free(&data);
    input_free(&input);
    return is_timed;
}

/* The fastest copy is the yardstick, which is the harder on the kernels' medians. */
static bool time_copy(Gpu *gpu, size_t size, double *least, Diagnostic *diagnostic)
{
    void *from = gpu->allocate(gpu, size, diagnostic);
    void *to = from ? gpu->allocate(gpu, size, diagnostic) : NULL;
    bool ok = to;
    for (int i = 0; ok && i < RUNS; i++) {
        double ms = 0;
        ok = gpu->start_timer(gpu, diagnostic) && gpu->copy(gpu, to, from, size, diagnostic) &&
             gpu->stop_timer(gpu, &ms, diagnostic);
        *least = i == 0 ? ms : MIN(*least, ms);
    }
    return ok;
}

static Status compare(Command *command, Gpu *gpu, int megabytes, double target)
{
    size_t size = (size_t)megabytes << 20;
    double ms = 0;
    if (!time_copy(gpu, size, &ms, &command->diagnostic))
        return STATUS_ERROR;
    double copy_rate = 2 * (double)size / ms / 1e6;
    printf("%s, tensors of %d MB\n%-14s %8.3f ms %6.0f GB/s\n", gpu->name, megabytes, "copy", ms,
           copy_rate);
    Status status = STATUS_FINE;
    for (const Workload *each = workloads; each < workloads + COUNT_OF(workloads); each++) {
        if (!time_workload(command, each, megabytes * ROWS_IN_MEGABYTE, &ms))
            return STATUS_ERROR;
        double rate = each->passes * (double)size / ms / 1e6, percent = 100 * rate / copy_rate;
        printf("%-14s %8.3f ms %6.0f GB/s %4.0f%% of the copy's, against a target of %.0f%%%s\n",
               each->name, ms, rate, percent, target, percent < target ? ": MISSED" : "");
        status = percent < target ? STATUS_CHECK_FAILED : status;
    }
    return status;
}

int main(int count, char **arguments)
{
    enum { MEGABYTE_LIMIT = 1 << 16 };
    long megabytes = count == 3 ? strtol(arguments[1], NULL, 10) : 0;
    if (megabytes < 1 || megabytes > MEGABYTE_LIMIT) {
        fputs("usage: bandwidth MEGABYTES PERCENT\n", stderr);
        return STATUS_ERROR;
    }
    Command command = {.context = context_new()};
    const CudaModule *module = cuda_module_load(NULL, &command.diagnostic);
    Gpu *gpu = module ? module->open(0, &command.diagnostic) : NULL;
    Status status =
        gpu ? compare(&command, gpu, (int)megabytes, strtod(arguments[2], NULL)) : STATUS_ERROR;
    if (status == STATUS_ERROR)
        fprintf(stderr, "bandwidth: error: %s\n", command.diagnostic.message);
    if (gpu)
        module->close(gpu);
    vec_free(&command.options.call);
    vec_free(&command.notes);
    context_free(command.context);
    return (int)status;
}
