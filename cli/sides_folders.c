/* Two folders from irdump --dump-dir: the first pass after which they differ. */
#include <ctype.h>

#include "cli/sides.h"

typedef struct {
    long number;
    const char *step, *path;
} StepFile;

typedef VEC(StepFile) StepFiles;

static int compare_files(const void *left, const void *right)
{
    const StepFile *a = left, *b = right;
    return a->number != b->number ? (a->number > b->number) - (a->number < b->number)
                                  : strcmp(a->step, b->step);
}

static bool list_steps(Command *command, const char *folder, StepFiles *files)
{
    StringList paths = {0};
    if (!folder_list(&command->context->arena, folder, &paths, &command->diagnostic))
        return false;
    FOR_EACH (path, &paths) {
        const char *name = strrchr(*path, '/') + 1;
        char *rest = NULL;
        long number = strtol(name, &rest, 10);
        if (!isdigit((unsigned char)*name) || *rest != '-' || !path_ends_with(rest, ".ir"))
            continue;
        const char *step =
            context_intern(command->context, rest + 1, strlen(rest) - strlen("-.ir"));
        vec_push(files, (StepFile){number, step, *path});
    }
    vec_free(&paths);
    vec_sort(files, compare_files);
    if (!files->items)
        diagnose(&command->diagnostic,
                 "%s has no dumps such as 01-dce.ir: write them with irdump --dump-dir", folder);
    return files->items;
}

static bool are_same(Command *command, const StepFile *a, const StepFile *b, bool *same)
{
    Input first = {0}, second = {0};
    bool read = input_read(&first, command, a->path) && input_read(&second, command, b->path);
    if (read) {
        Diff diff;
        diff_graphs(&diff, first.dump.graph, second.dump.graph, 0);
        *same = diff_is_empty(&diff);
        diff_free(&diff);
    }
    input_free(&first);
    input_free(&second);
    return read;
}

/* Moves on to the next step that both have. False, and at the last of each, if there is none. */
static bool find_shared_step(const StepFiles files[2], int places[2])
{
    for (int a = places[0] + 1; a < files[0].count; a++) {
        for (int b = places[1] + 1; b < files[1].count; b++) {
            if (files[0].items[a].step == files[1].items[b].step) {
                places[0] = a;
                places[1] = b;
                return true;
            }
        }
    }
    places[0] = files[0].count - 1;
    places[1] = files[1].count - 1;
    return false;
}

static void print_steps(const StepFiles *files, int first, int last, Buffer *out)
{
    for (int i = first; i <= last; i++)
        buffer_printf(out, "%s%s", i > first ? ", " : "", files->items[i].step);
    buffer_puts(out, first > last ? "nothing" : "");
}

static const char *describe_parting(Context *context, const char *const names[2],
                                    const StepFiles files[2], const int last_same[2],
                                    const int places[2])
{
    if (last_same[0] < 0)
        return "They differ from the first dump on.";
    Buffer text = {0};
    const char *step = files[0].items[places[0]].step;
    buffer_printf(&text, "They are the same through %s, and part ",
                  files[0].items[last_same[0]].step);
    if (places[0] == last_same[0] + 1 && places[1] == last_same[1] + 1 &&
        step == files[1].items[places[1]].step) {
        buffer_printf(&text, "at pass %s", step);
    } else {
        for (int side = 0; side < 2; side++) {
            buffer_printf(&text, side ? "; and %s runs " : "where %s runs ", names[side]);
            print_steps(&files[side], last_same[side] + 1, places[side], &text);
        }
    }
    buffer_putc(&text, '.');
    return context_take(context, &text);
}

static const char *first_call_text(Context *context, const Input *input)
{
    Buffer text = {0};
    call_print(input->job.calls, &text);
    return context_take(context, &text);
}

/* The same graph went in, so the calls are to blame, or the pipelines that the dumps name. */
static void blame_pipelines(Sides *sides, Command *command, const StepFiles files[2],
                            const char *step)
{
    Comparison *comparison = &sides->comparison;
    Sides again = {.comparison.names = {comparison->names[0], comparison->names[1]}};
    Input *inputs = again.inputs;
    bool ready = true;
    for (int side = 0; ready && side < 2; side++)
        ready = input_read(&inputs[side], command, files[side].items[0].path) &&
                input_prepare(&inputs[side], command, NULL);
    const char *before = ready ? first_call_text(command->context, &inputs[0]) : NULL;
    const char *after = ready ? first_call_text(command->context, &inputs[1]) : NULL;
    if (before != after) {
        vec_push(&comparison->remarks,
                 context_printf(command->context, "The calls differ: %s, and %s.", before, after));
    } else if (ready && inputs[0].job.start == 0 &&
               sides_compare_pipelines(&again, command,
                                       (Pipeline[]){inputs[0].job.pipeline, inputs[1].job.pipeline},
                                       step) &&
               again.comparison.causes.count) {
        DiffCause cause = again.comparison.causes.items[0];
        again.comparison.causes.items[0] = (DiffCause){0};
        cause.group_change = -1;
        comparison->causes.count = 0; /* they blamed edits, and there were none */
        vec_push(&comparison->causes, cause);
    }
    sides_free(&again);
}

bool sides_compare_folders(Sides *sides, Command *command, const char *const paths[2])
{
    StepFiles files[2] = {{0}, {0}};
    int places[] = {-1, -1}, last_same[] = {-1, -1};
    bool listed =
        list_steps(command, paths[0], &files[0]) && list_steps(command, paths[1], &files[1]);
    bool done = listed && files[0].items && files[1].items, same = true;
    for (bool more = done; more && done && same;) {
        memcpy(last_same, places, sizeof places);
        more = find_shared_step(files, places);
        done = are_same(command, &files[0].items[places[0]], &files[1].items[places[1]], &same);
    }
    if (done) {
        const StepFile *a = &files[0].items[places[0]], *b = &files[1].items[places[1]];
        vec_push(&sides->comparison.preamble,
                 same ? "They are the same after every pass that both have."
                      : describe_parting(command->context, paths, files, last_same, places));
        done = sides_compare_dumps(sides, command, (const char *[]){a->path, b->path});
        if (done && !same && last_same[0] >= 0)
            blame_pipelines(sides, command, files,
                            a->step == b->step ? a->step : stage_name(STAGE_GUARDS));
    }
    vec_free(&files[0]);
    vec_free(&files[1]);
    return done;
}
