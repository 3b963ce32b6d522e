#include "cli/bench/cases.h"

#include <errno.h>
#include <fnmatch.h>
#include <unistd.h>

#define TRAINING_SUITE "steps"

/* The build makes a row of each suite/SUITE/NAME.fx. */
static const Case builtin[] = {
#include "cli/bench/suite.inc"
};

static const char *file_in(Context *context, const char *folder, const char *name)
{
    const char *path =
        context_printf(context, path_ends_with(folder, "/") ? "%s%s" : "%s/%s", folder, name);
    return access(path, F_OK) == 0 ? path : NULL;
}

/* The last part of a path, and the path of what holds it. A link keeps its own name. */
static const char *split_path(Context *context, const char *path, const char **parent)
{
    size_t end = strlen(path);
    while (end > 1 && path[end - 1] == '/')
        end--;
    size_t start = end;
    while (start > 0 && path[start - 1] != '/')
        start--;
    const char *name = context_intern(context, path + start, end - start);
    *parent = start ? context_intern(context, path, start) : ".";
    char *whole = strcmp(name, ".") == 0 || strcmp(name, "..") == 0 ? realpath(path, NULL) : NULL;
    name = whole ? split_path(context, whole, parent) : name;
    free(whole);
    return *name ? name : "/";
}

/* Whether the path is a case: a folder with a model in it, or a graph. */
static bool add_case(Context *context, const char *path, CaseList *cases)
{
    static const char *const endings[] = {".ir", ".fx", ".pt2"};
    const char *folder = NULL, *above = NULL;
    Case found = {.name = split_path(context, path, &folder)};
    found.suite = split_path(context, folder, &above);
    if (path_is_folder(path)) {
        for (int i = 0; !found.model && i < COUNT_OF(endings); i++)
            found.model = file_in(context, path, context_printf(context, "model%s", endings[i]));
        found.calls = file_in(context, path, "model.calls");
        found.calls = found.calls ? found.calls : file_in(context, path, "calls");
        found.inputs = file_in(context, path, "inputs.safetensors");
        found.expected = file_in(context, path, "expected.safetensors");
    }
    for (int i = 0; !found.model && i < COUNT_OF(endings); i++) {
        if (!path_ends_with(path, endings[i]) || path_is_folder(path))
            continue;
        found.model = path;
        found.name = context_intern(context, found.name, strlen(found.name) - strlen(endings[i]));
        found.inputs =
            file_in(context, folder, context_printf(context, "%s.safetensors", found.name));
    }
    if (found.model)
        vec_push(cases, found);
    return found.model != NULL;
}

/* The path itself, or else the cases in it, down to `depth` folders below. */
static bool add_cases(Command *command, const char *path, int depth, CaseList *cases)
{
    if (add_case(command->context, path, cases) || !depth || !path_is_folder(path))
        return true;
    StringList paths = {0};
    bool listed = folder_list(&command->context->arena, path, &paths, &command->diagnostic);
    FOR_EACH (each, &paths)
        listed = listed && add_cases(command, *each, depth - 1, cases);
    vec_free(&paths);
    return listed;
}

static bool add_operand(Command *command, const char *path, CaseList *cases)
{
    if (access(path, F_OK) != 0)
        return diagnose(&command->diagnostic, "cannot read %s: %s", path, strerror(errno));
    int known = cases->count;
    bool listed = add_cases(command, path, 1, cases);
    if (listed && cases->count == known) /* it may be a folder of suites */
        listed = add_cases(command, path, 2, cases);
    return listed && (cases->count > known ||
                      diagnose(&command->diagnostic,
                               "there is no case in %s: a case is NAME.ir, NAME.fx or NAME.pt2, or "
                               "a folder with such a file named model",
                               path));
}

static int compare_cases(const void *left, const void *right)
{
    const Case *a = left, *b = right;
    int order = strcmp(a->suite, b->suite);
    return order ? order : strcmp(a->name, b->name);
}

static bool check_distinct(const CaseList *cases, Diagnostic *diagnostic)
{
    for (int i = 1; i < cases->count; i++) {
        const Case *a = &cases->items[i - 1], *b = a + 1;
        if (compare_cases(a, b) == 0)
            return diagnose(diagnostic, "%s and %s would both be the case %s of the suite %s",
                            a->model, b->model, a->name, a->suite);
    }
    return true;
}

static bool matches(Context *context, const Case *each, const char *pattern)
{
    const char *whole = context_printf(context, "%s/%s", each->suite, each->name);
    return strcmp(pattern, each->name) == 0 || fnmatch(pattern, each->name, 0) == 0 ||
           fnmatch(pattern, whole, FNM_PATHNAME) == 0;
}

static bool check_pattern(Command *command, const CaseList *cases, const char *pattern)
{
    StringList names = {0};
    bool found = false;
    FOR_EACH (each, cases) {
        found |= matches(command->context, each, pattern);
        vec_push(&names, each->name);
    }
    if (!found)
        diagnose_unknown(&command->diagnostic, "case", pattern, &names);
    vec_free(&names);
    return found;
}

static bool check_partition(const Options *options, Diagnostic *diagnostic)
{
    OptionCOUNT total = options->total_partitions, id = options->partition_id;
    if (total.given != id.given)
        return diagnose(diagnostic, "--total-partitions and --partition-id go together");
    return !total.given || id.value < total.value ||
           diagnose(diagnostic, "--partition-id counts from 0, and must be below "
                                "--total-partitions");
}

/* Cases are dealt out in turn, since neighbours by name tend to cost alike. */
static void keep_chosen(Command *command, CaseList *cases)
{
    const Options *options = &command->options;
    int64_t total = MAX(options->total_partitions.value, 1);
    int dealt = 0, kept = 0;
    FOR_EACH (each, cases) {
        bool is_wanted = !options->only.count;
        FOR_EACH (pattern, &options->only)
            is_wanted |= matches(command->context, each, *pattern);
        if (is_wanted && dealt++ % total == options->partition_id.value)
            cases->items[kept++] = *each;
    }
    cases->count = kept;
}

/* Other processes will read them. */
static void protect_files(Context *context, const Case *each)
{
    const char *paths[] = {each->model, each->calls, each->inputs, each->expected,
                           each->text ? NULL : path_with_ending(context, each->model, ".calls")};
    for (int i = 0; i < COUNT_OF(paths); i++) {
        if (paths[i])
            file_protect(context, paths[i]);
    }
}

bool cases_choose(Command *command, CaseList *cases)
{
    const Options *options = &command->options;
    if (!check_partition(options, &command->diagnostic))
        return false;
    for (int i = 0; !options->operands.count && i < COUNT_OF(builtin); i++) {
        if ((strcmp(builtin[i].suite, TRAINING_SUITE) == 0) == options->training)
            vec_push(cases, builtin[i]);
    }
    FOR_EACH (path, &options->operands) {
        if (!add_operand(command, *path, cases))
            return false;
    }
    vec_sort(cases, compare_cases);
    FOR_EACH (pattern, &options->only) {
        if (!check_pattern(command, cases, *pattern))
            return false;
    }
    FOR_EACH (each, cases)
        protect_files(command->context, each);
    keep_chosen(command, cases);
    return check_distinct(cases, &command->diagnostic) && command_check_outputs(command);
}
