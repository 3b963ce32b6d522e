#include "codegen/tuning/scheme.h"

enum { VALUE_LIMIT = 8 };

/* A copy of a nest, whose tactics may be changed. */
typedef struct {
    Nest nest;
    Routine routine;
} Draft;

/* A tactic that may be tuned. */
typedef struct {
    const char *name;
    size_t offset; /* in a Draft */
    enum { DIAL_NUMBER, DIAL_BOOL, DIAL_METHOD } kind;
    /* Whether the value is safe and has an effect, with the dials before it set. */
    bool (*suits)(const Draft *draft, int value);
    int count, values[VALUE_LIMIT];
} Dial;

static bool suits_method(const Draft *draft, int method)
{
    return routine_allows(&draft->routine, method);
}

static bool suits_panel_width(const Draft *draft, int width)
{
    (void)width;
    Method method = draft->routine.tactics.method;
    return (method == METHOD_PANELS && !routine_attends(&draft->routine)) ||
           method == METHOD_WINOGRAD;
}

static bool suits_direct_panels(const Draft *draft, int value)
{
    (void)value;
    return draft->routine.tactics.method == METHOD_PANELS && !routine_attends(&draft->routine);
}

/* All depths that take a whole sum in one pass are the same. */
static bool suits_depth(const Draft *draft, int depth)
{
    const Routine *routine = &draft->routine;
    int64_t terms = routine->kind == ROUTINE_CONVOLUTION
                        ? operand_count(&routine->right) / routine->right.sizes[0]
                        : routine->left.sizes[routine->left.rank - 1];
    return suits_direct_panels(draft, depth) && MIN(depth, routine->tactics.depth) < terms &&
           depth < 2 * terms;
}

/* Only loops that were ordered for tiles can have them. */
static bool suits_tiles(const Draft *draft, int value)
{
    (void)value;
    return draft->nest.tactics.is_tiled;
}

static bool suits_width(const Draft *draft, int width)
{
    (void)width;
    return !draft->nest.tactics.is_tiled;
}

/* Threads may win by a hair on very little work, and then lose once they are placed further apart.
 */
static bool suits_threads(const Draft *draft, int is_parallel)
{
    enum { LEAST_ITERATIONS = 1 << 14 };
    const Nest *nest = &draft->nest;
    double iterations = 1;
    FOR_EACH (loop, &nest->loops)
        iterations *= loop->sweep <= 1 ? (double)loop->extent.value : 1;
    return !nest->is_epilogue && nest->loops.items[0].extent.value > 1 &&
           (!is_parallel || iterations >= LEAST_ITERATIONS);
}

#define OF_ROUTINE(field) offsetof(Draft, routine.tactics.field)
#define OF_LOOPS(field) offsetof(Draft, nest.tactics.field)
#define AMONG(...) COUNT_OF(((int[]){__VA_ARGS__})), .values = {__VA_ARGS__}

/* The search, the log and all printing go by this table. */
static const Dial dials[] = {
    {"method", OF_ROUTINE(method), DIAL_METHOD, suits_method,
     AMONG(METHOD_ONEDNN, METHOD_PANELS, METHOD_DEPTHWISE, METHOD_WINOGRAD, METHOD_STREAM)},
    {"shares_columns", OF_ROUTINE(shares_columns), DIAL_BOOL, suits_direct_panels,
     AMONG(false, true)},
    {"panel_width", OF_ROUTINE(width), DIAL_NUMBER, suits_panel_width, AMONG(0, 3, 2, 1)},
    {"depth", OF_ROUTINE(depth), DIAL_NUMBER, suits_depth, AMONG(384, 1536, 768, 192, 3072)},
    {"parallel", OF_LOOPS(is_parallel), DIAL_BOOL, suits_threads, AMONG(false, true)},
    {"tiled", OF_LOOPS(is_tiled), DIAL_BOOL, suits_tiles, AMONG(false)},
    {"width", OF_LOOPS(width), DIAL_NUMBER, suits_width, AMONG(1, 2, 4)},
};

#define FOR_EACH_DIAL(dial, nest)                                          \
    for (const Dial *dial = dials; dial < dials + COUNT_OF(dials); dial++) \
        if ((dial->offset >= offsetof(Draft, routine)) == ((nest)->routine != NULL))

static int dial_read(const Dial *dial, const Draft *draft)
{
    const void *field = (const char *)draft + dial->offset;
    return dial->kind == DIAL_BOOL ? *(const bool *)field : *(const int *)field;
}

static void dial_turn(const Dial *dial, Draft *draft, int value)
{
    void *field = (char *)draft + dial->offset;
    if (dial->kind == DIAL_BOOL)
        *(bool *)field = value;
    else
        *(int *)field = value;
}

static Draft draft_of(const Nest *nest)
{
    return (Draft){*nest, nest->routine ? *nest->routine : (Routine){0}};
}

static void print_word(const Kernel *kernel, const Nest *nest, const Dial *dial, int value,
                       Buffer *out)
{
    int place = 1;
    for (const Nest *other = kernel->nests.items; other < nest; other++)
        place += !other->routine == !nest->routine;
    buffer_printf(out, "%s%s", out->length ? " " : "", dial->name);
    if (place > 1)
        buffer_printf(out, ".%d", place);
    if (dial->kind == DIAL_NUMBER)
        buffer_printf(out, "=%d", value);
    else
        buffer_printf(out, "=%s",
                      dial->kind == DIAL_METHOD ? method_name(value)
                      : value                   ? "true"
                                                : "false");
}

/* Whether the first word with the name of `word` has its value too. */
static bool scheme_says(const char *scheme, const Buffer *word)
{
    size_t name_length = strcspn(word->data, "=") + 1;
    while (*scheme && strncmp(scheme, word->data, name_length) != 0) {
        scheme += strcspn(scheme, " ");
        scheme += *scheme == ' ';
    }
    return strcspn(scheme, " ") == word->length && strncmp(scheme, word->data, word->length) == 0;
}

/* What became of the words of a scheme, in the order of the nests and the table. */
typedef struct {
    Buffer changes; /* those that changed something */
    Buffer heeded;  /* those too, and the ones that only state a default */
} Reading;

static void reading_free(Reading *reading)
{
    buffer_free(&reading->changes);
    buffer_free(&reading->heeded);
}

/* The nest with those changes that it can take. */
static Draft revise(const char *scheme, const Kernel *kernel, const Nest *nest, Reading *reading)
{
    Draft draft = draft_of(nest);
    Buffer word = {0};
    FOR_EACH_DIAL (dial, nest) {
        for (const int *value = dial->values; value < dial->values + dial->count; value++) {
            bool is_change = *value != dial_read(dial, &draft);
            buffer_truncate(&word, 0);
            print_word(kernel, nest, dial, *value, &word);
            if (!scheme_says(scheme, &word) || (is_change && !dial->suits(&draft, *value)))
                continue;
            dial_turn(dial, &draft, *value);
            print_word(kernel, nest, dial, *value, &reading->heeded);
            if (is_change)
                print_word(kernel, nest, dial, *value, &reading->changes);
        }
    }
    buffer_free(&word);
    return draft;
}

static Reading read_scheme(const char *scheme, const Kernel *kernel)
{
    Reading reading = {0};
    FOR_EACH (nest, &kernel->nests)
        revise(scheme, kernel, nest, &reading);
    return reading;
}

bool scheme_apply(const char *scheme, Kernel *kernel)
{
    if (!*scheme)
        return true;
    Reading reading = read_scheme(scheme, kernel);
    bool fits = reading.heeded.length == strlen(scheme);
    for (int i = 0; fits && i < kernel->nests.count; i++) {
        Nest *nest = &kernel->nests.items[i];
        Draft draft = revise(scheme, kernel, nest, &reading);
        nest->tactics = draft.nest.tactics;
        if (nest->routine)
            nest->routine = arena_copy(&kernel->arena, &draft.routine, sizeof draft.routine);
    }
    reading_free(&reading);
    return fits;
}

void scheme_neighbours(Context *context, const char *scheme, const Kernel *kernel,
                       StringList *neighbours)
{
    FOR_EACH (nest, &kernel->nests) {
        FOR_EACH_DIAL (dial, nest) {
            for (int i = 0; i < dial->count; i++) {
                Buffer changed = {0};
                print_word(kernel, nest, dial, dial->values[i], &changed);
                buffer_printf(&changed, " %s", scheme);
                Reading reading = read_scheme(changed.data, kernel);
                if (strcmp(buffer_text(&reading.changes), scheme) != 0)
                    context_note(context, neighbours, "%s", buffer_text(&reading.changes));
                buffer_free(&changed);
                reading_free(&reading);
            }
        }
    }
}

static bool has_choice(const Dial *dial, const Draft *draft)
{
    for (int i = 0; i < dial->count; i++) {
        if (dial->suits(draft, dial->values[i]))
            return true;
    }
    return false;
}

void kernel_print_tactics(const Kernel *kernel, Buffer *out)
{
    FOR_EACH (nest, &kernel->nests) {
        Draft draft = draft_of(nest);
        FOR_EACH_DIAL (dial, nest) {
            if (has_choice(dial, &draft))
                print_word(kernel, nest, dial, dial_read(dial, &draft), out);
        }
    }
}

Kernel kernel_outline(const Kernel *kernel, Arena *arena)
{
    Kernel outline = {0};
    outline.nests.items = ARENA_NEW(arena, Nest, kernel->nests.count);
    FOR_EACH (nest, &kernel->nests) {
        Nest *copy = &outline.nests.items[outline.nests.count++];
        *copy = (Nest){.tactics = nest->tactics, .is_epilogue = nest->is_epilogue};
        if (nest->routine)
            copy->routine = arena_copy(arena, nest->routine, sizeof *nest->routine);
        else
            copy->loops.items =
                arena_copy(arena, nest->loops.items, sizeof(Loop) * (size_t)nest->loops.count);
        copy->loops.count = nest->loops.count;
    }
    return outline;
}
