#include "tests/unit/rig.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>

#include "codegen/modules/backend.h"

extern char **environ;

static int offered_threads; /* 0 until a test asks for a team of its own */

static const Library *library_or_skip(void)
{
    Diagnostic diagnostic = {0};
    const Library *library = library_load(NULL, &diagnostic);
    if (!library) {
        support_assert_contains(diagnostic.message, "is not built");
        skip();
    }
    return library;
}

RoutineTrial rig_begin(void)
{
    RoutineTrial trial = {library_or_skip(), .random = {1, 2, 3}};
    trial.session = trial.library->open(NULL, &(Diagnostic){0});
    assert_non_null(trial.session);
    return trial;
}

void rig_set_threads(int count)
{
    const Backend *backend = backend_load(NULL, &(Diagnostic){0});
    if (!backend) {
        skip();
        return;
    }
    offered_threads = offered_threads ? offered_threads : backend->count_threads();
    backend->set_threads(count);
}

void rig_end(RoutineTrial *trial)
{
    if (offered_threads)
        rig_set_threads(offered_threads);
    trial->library->close(trial->session);
    arena_free(&trial->arena);
}

PreparedRoutine *rig_run(RoutineTrial *trial, const Epilogue *epilogue)
{
    Diagnostic diagnostic = {0};
    PreparedRoutine *prepared =
        trial->library->prepare(trial->session, &trial->routine, &diagnostic);
    if (!prepared || !trial->library->run(prepared, trial->buffers, epilogue, &diagnostic))
        fail_msg("%s", diagnostic.message);
    return prepared;
}

void rig_compare(const RoutineTrial *trial, Reference *reference, double tolerance, int number)
{
    const RoutineOperand *result = &trial->routine.result;
    int64_t place = trial_find_mismatch(trial, reference, tolerance);
    Coordinates index = trial_index(result, place);
    if (place >= 0)
        fail_msg("routine %d, element %ld: %.9g, not %.9g", number, (long)place,
                 trial_element(trial, result, index), reference(trial, index));
}

Routine rig_packed_product(int64_t rows, int64_t depth, int64_t columns)
{
    return (Routine){ROUTINE_PRODUCT,
                     {DTYPE_FLOAT, RESULT, 2, {rows, columns}, {columns, 1}},
                     {DTYPE_FLOAT, LEFT, 2, {rows, depth}, {depth, 1}},
                     {DTYPE_FLOAT, RIGHT, 2, {depth, columns}, {columns, 1}},
                     .is_packed = true,
                     .tactics = {METHOD_PANELS, .depth = 3}};
}

Routine rig_padded_convolution(int64_t channels, int64_t groups, int64_t height, int64_t width)
{
    RoutineOperand image = {DTYPE_FLOAT,
                            RESULT,
                            4,
                            {2, channels, height, width},
                            {height * width * channels, 1, width * channels, channels}};
    int64_t inputs = channels / groups;
    Routine routine = {ROUTINE_CONVOLUTION,
                       image,
                       image,
                       {DTYPE_FLOAT, RIGHT, 4, {channels, inputs, 3, 3}, {9 * inputs, 9, 3, 1}},
                       .stride = {1, 1},
                       .dilation = {1, 1},
                       .padding_before = {1, 1},
                       .padding_after = {1, 1},
                       .groups = groups,
                       .allows_winograd = true};
    routine.left.buffer = LEFT;
    return routine;
}

/* The limit is read once, so each takes a process of its own, whose report is not wanted. */
void rig_narrower_vectors_pass_the_same_tests(void **state)
{
    (void)state;
    static const char *const limits[] = {"AVX2", "SSE41"};
    library_or_skip();
    if (getenv("ONEDNN_MAX_CPU_ISA"))
        return;
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, 1, "/dev/null", O_WRONLY, 0);
    for (int i = 0; i < COUNT_OF(limits); i++) {
        pid_t child;
        int status = -1;
        setenv("ONEDNN_MAX_CPU_ISA", limits[i], true);
        assert_int_equal(posix_spawn(&child, "/proc/self/exe", &actions, NULL,
                                     (char *[]){"test_library", NULL}, environ),
                         0);
        waitpid(child, &status, 0);
        assert_int_equal(status, 0);
    }
    posix_spawn_file_actions_destroy(&actions);
}
