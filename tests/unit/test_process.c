/* The library as one part of a larger process: its cache, other threads, and forks. */
#include "tests/unit/support.h"

#include <glob.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "codegen/irscope.h"
#include "codegen/modules/backend.h"
#include "codegen/modules/cache_folder.h"
#include "ir/file.h"

/* Large enough for its kernel and its product to take several threads. */
enum { ROWS = 2048, WIDTH = 64, CHILD_LIMIT_S = 120, FAILED = 100 };

static void *allocate(void *state, size_t size)
{
    return *(void **)state = malloc(size);
}

/* A sum of `terms` + 1 times x, times itself. Each number of terms has a kernel of its own. */
static IrscopeModel *open_model(int terms, const char *cache, const char *cpu)
{
    Buffer graph = {0};
    buffer_puts(&graph, "graph(%0 : Tensor):\n  %one : int = prim::Constant[value=1]()\n");
    for (int i = 0; i < terms; i++)
        buffer_printf(&graph, "  %%%d : Tensor = aten::add(%%%d, %%0, %%one)\n", i + 1, i);
    buffer_printf(&graph,
                  "  %%t : Tensor = aten::t(%%0)\n  %%y : Tensor = aten::mm(%%t, %%%d)\n"
                  "  return (%%y)\n",
                  terms);
    IrscopeOptions options = {.cpu = cpu, .cache = cache};
    IrscopeModel *model = irscope_compile(graph.data, &options, &(IrscopeError){0});
    buffer_free(&graph);
    return model;
}

static bool runs_right(IrscopeModel *model, int terms)
{
    float *x = NEW(float, (size_t)ROWS *WIDTH), *y = NULL;
    for (int i = 0; i < ROWS * WIDTH; i++)
        x[i] = 1;
    IrscopeValue input = {IRSCOPE_TENSOR,
                          .tensor = {x, {kDLCPU}, 2, {kDLFloat, 32, 1}, (int64_t[]){ROWS, WIDTH}}};
    IrscopeOutputs outputs = {allocate, (void *)&y};
    bool is_right = model && irscope_run(model, &input, 1, &outputs, &(IrscopeError){0});
    for (int i = 0; i < WIDTH * WIDTH; i++)
        is_right = is_right && y[i] == (float)(ROWS * (terms + 1));
    free(x);
    free(y);
    return is_right;
}

/* Gives how many nests came from the cache, or FAILED. */
static int try_model(int terms, const char *cache, const char *cpu)
{
    IrscopeModel *model = open_model(terms, cache, cpu);
    int cached = runs_right(model, terms) ? irscope_statistics(model).cached : FAILED;
    irscope_free(model);
    return cached;
}

/* Gives 0 in the child, which a hang ends. */
static pid_t start_child(void)
{
    pid_t child = fork();
    if (child == 0)
        alarm(CHILD_LIMIT_S);
    return child;
}

static int await_child(pid_t child)
{
    int status = 0;
    return waitpid(child, &status, 0) == child && WIFEXITED(status) ? WEXITSTATUS(status) : FAILED;
}

enum { UNSEEN_TERMS = 20 }; /* this process never compiles that kernel itself */

static pid_t start_compiling(const char *cache, const char *cpu)
{
    pid_t child = start_child();
    if (child == 0)
        _exit(try_model(UNSEEN_TERMS, cache, cpu));
    return child;
}

static int cached_in_child(const char *cache)
{
    return await_child(start_compiling(cache, NULL));
}

typedef struct {
    Context *context;
    char root[32];
} Scratch;

static int set_up(void **state)
{
    Scratch *scratch = *state = NEW(Scratch, 1);
    *scratch = (Scratch){context_new(), "/tmp/irscope-cache-XXXXXX"};
    return !mkdtemp(scratch->root);
}

static void remove_tree(Arena *arena, const char *path)
{
    StringList paths = {0};
    if (path_is_folder(path))
        folder_list(arena, path, &paths, &(Diagnostic){0});
    FOR_EACH (each, &paths)
        remove_tree(arena, *each);
    vec_free(&paths);
    assert_int_equal(remove(path), 0);
}

static int tear_down(void **state)
{
    Scratch *scratch = *state;
    remove_tree(&scratch->context->arena, scratch->root);
    context_free(scratch->context);
    free(scratch);
    return 0;
}

static const char *path_in(const Scratch *scratch, const char *name)
{
    return context_printf(scratch->context, "%s/%s", scratch->root, name);
}

/* The one file in a cache, or NULL if it has none or several. */
static const char *only_entry(const Scratch *scratch, const char *cache)
{
    glob_t found = {0};
    (void)glob(context_printf(scratch->context, "%s/*/*", cache), 0, NULL, &found);
    const char *path =
        found.gl_pathc == 1 ? context_string(scratch->context, found.gl_pathv[0]) : NULL;
    globfree(&found);
    return path;
}

static void need_llvm(void)
{
    IrscopeModel *model = open_model(1, NULL, NULL);
    irscope_free(model);
    if (!model)
        skip();
}

static void models_of_a_process_share_their_code(void **state)
{
    (void)state;
    need_llvm();
    assert_int_equal(try_model(2, NULL, NULL), 0);
    assert_int_equal(try_model(2, NULL, NULL), 1);
    assert_int_equal(try_model(3, NULL, NULL), 0);
}

static void racing_processes_leave_one_entry_for_the_next(void **state)
{
    need_llvm();
    const char *cache = path_in(*state, "new/folder");
    pid_t racers[] = {start_compiling(cache, NULL), start_compiling(cache, NULL),
                      start_compiling(cache, NULL)};
    for (int i = 0; i < COUNT_OF(racers); i++)
        assert_in_range(await_child(racers[i]), 0, 1);
    assert_non_null(only_entry(*state, cache));
    assert_int_equal(cached_in_child(cache), 1);
    assert_int_equal(cached_in_child(NULL), 0);
#ifdef __x86_64__
    assert_int_equal(await_child(start_compiling(cache, "x86-64-v2")), 0);
#endif
}

static void a_damaged_entry_is_compiled_again_and_replaced(void **state)
{
    need_llvm();
    const char *cache = path_in(*state, "cache");
    assert_int_equal(cached_in_child(cache), 0);
    const char *entry = only_entry(*state, cache);
    assert_int_equal(truncate(entry, 200), 0);
    assert_int_equal(cached_in_child(cache), 0);
    FILE *file = fopen(entry, "r+");
    assert_true(file && fseek(file, 100, SEEK_SET) == 0 && fputs("damage", file) >= 0);
    assert_int_equal(fclose(file), 0);
    assert_int_equal(cached_in_child(cache), 0);
    assert_int_equal(cached_in_child(cache), 1);
}

static void a_cache_that_cannot_be_written_costs_only_a_compilation(void **state)
{
    need_llvm();
    const char *cache = path_in(*state, "cache");
    assert_int_equal(cached_in_child("/dev/null/cache"), 0);
    pid_t child = start_child();
    if (child == 0) { /* as on a disk that fills up */
        (void)signal(SIGXFSZ, SIG_IGN);
        setrlimit(RLIMIT_FSIZE, &(struct rlimit){100, 100});
        _exit(try_model(UNSEEN_TERMS, cache, NULL));
    }
    assert_int_equal(await_child(child), 0);
    assert_null(only_entry(*state, cache));
}

static const char *entry_name(const Scratch *scratch, int number)
{
    return context_printf(scratch->context, "%0*x", CACHE_NAME_LENGTH, number);
}

static bool has_entry(const Scratch *scratch, CacheFolder folder, int number)
{
    Buffer bytes = {0};
    bool is_read = cache_folder_read(folder, entry_name(scratch, number), &bytes);
    buffer_free(&bytes);
    return is_read;
}

static void what_others_can_write_is_not_trusted(void **state)
{
    CacheFolder folder = {path_in(*state, "cache"), 1 << 24};
    cache_folder_write(folder, entry_name(*state, 1), &(Buffer){"code", 4});
    const char *paths[] = {folder.path, path_in(*state, "cache/00"),
                           only_entry(*state, folder.path)};
    for (int i = 0; i < COUNT_OF(paths); i++) {
        assert_true(chmod(paths[i], 0720) == 0 && !has_entry(*state, folder, 1));
        assert_true(chmod(paths[i], 0702) == 0 && !has_entry(*state, folder, 1));
        assert_true(chmod(paths[i], 0755) == 0 && has_entry(*state, folder, 1));
        if (chown(paths[i], geteuid() + 1, (gid_t)-1) == 0) /* as only root may */
            assert_true(!has_entry(*state, folder, 1) &&
                        chown(paths[i], geteuid(), (gid_t)-1) == 0);
    }
    assert_int_equal(chmod(folder.path, 0777), 0);
    cache_folder_write(folder, entry_name(*state, 2), &(Buffer){"code", 4});
    assert_non_null(only_entry(*state, folder.path));
}

static void a_full_cache_drops_what_was_unused_for_longest(void **state)
{
    enum { SIZE = 1 << 16, SHARDS = 256 };
    Scratch *scratch = *state;
    CacheFolder folder = {path_in(scratch, "cache"), (int64_t)SHARDS * (3 * SIZE + SIZE / 2)};
    Buffer bytes = {0};
    buffer_repeat(&bytes, 'x', SIZE);
    for (int i = 1; i <= 3; i++) {
        cache_folder_write(folder, entry_name(scratch, i), &bytes);
        const char *path =
            context_printf(scratch->context, "%s/00/%s", folder.path, entry_name(scratch, i));
        assert_int_equal(utimes(path, (struct timeval[]){{i}, {i}}), 0);
    }
    const char *notes = path_in(scratch, "cache/00/notes");
    assert_true(file_write(scratch->context, notes, bytes.data, bytes.length, &(Diagnostic){0}));
    assert_true(has_entry(scratch, folder, 1));
    cache_folder_write(folder, entry_name(scratch, 4), &bytes);
    for (int i = 1; i <= 4; i++)
        assert_int_equal(has_entry(scratch, folder, i), i != 2);
    assert_int_equal(access(notes, F_OK), 0);
    buffer_free(&bytes);
}

typedef struct {
    pthread_t thread;
    int terms;
    const char *cache;
    IrscopeModel *model;
    atomic_int rounds;
    atomic_bool is_wrong, is_stopped;
} Worker;

static void *work(void *state)
{
    Worker *worker = state;
    while (!worker->is_stopped) {
        if (!runs_right(worker->model, worker->terms) ||
            try_model(worker->terms + worker->rounds % 4, worker->cache, NULL) == FAILED)
            worker->is_wrong = true;
        worker->rounds++;
    }
    return NULL;
}

static void start_workers(Worker *workers, int count, const char *cache)
{
    for (int i = 0; i < count; i++) {
        workers[i] = (Worker){.terms = 4 + 2 * i, cache, open_model(4 + 2 * i, cache, NULL)};
        assert_int_equal(pthread_create(&workers[i].thread, NULL, work, &workers[i]), 0);
    }
}

static void stop_workers(Worker *workers, int count, int rounds)
{
    for (Worker *worker = workers; worker < workers + count; worker++) {
        while (worker->rounds < rounds)
            usleep(1000);
        worker->is_stopped = true;
        assert_int_equal(pthread_join(worker->thread, NULL), 0);
        irscope_free(worker->model);
        assert_false(worker->is_wrong);
    }
}

static void threads_compile_and_run_their_own_models_at_once(void **state)
{
    need_llvm();
    Worker workers[3];
    start_workers(workers, COUNT_OF(workers), path_in(*state, "cache"));
    stop_workers(workers, COUNT_OF(workers), 4);
}

static void products_are_planned_again_for_more_threads_only(void **state)
{
    (void)state;
    need_llvm();
    const Backend *backend = backend_load(NULL, &(Diagnostic){0});
    if (!library_load(NULL, &(Diagnostic){0}))
        skip();
    IrscopeModel *model = open_model(1, NULL, NULL);
    int threads[] = {1, 2, 1, 2};
    int64_t lowerings[COUNT_OF(threads)];
    for (int i = 0; i < COUNT_OF(threads); i++) {
        backend->set_threads(threads[i]);
        assert_true(runs_right(model, 1));
        assert_int_equal(backend->count_threads(), threads[i]);
        lowerings[i] = irscope_statistics(model).lowerings;
    }
    assert_true(lowerings[1] > lowerings[0] && lowerings[3] == lowerings[1]);
    irscope_free(model);
}

static int count_threads(void)
{
    Arena arena = {0};
    StringList threads = {0};
    folder_list(&arena, "/proc/self/task", &threads, &(Diagnostic){0});
    int count = threads.count;
    vec_free(&threads);
    arena_free(&arena);
    return count;
}

/* Each child runs the workers' models too, which they may have been in the middle of. */
static void a_child_runs_old_models_and_compiles_new_ones(void **state)
{
    (void)state;
#ifdef __SANITIZE_ADDRESS__
    skip(); /* its malloc does not survive a fork among threads */
#endif
    need_llvm();
    Worker workers[2];
    IrscopeModel *model = open_model(1, NULL, NULL);
    start_workers(workers, COUNT_OF(workers), NULL);
    for (int i = 0; i < 4; i++) {
        assert_true(runs_right(model, 1)); /* so that this thread has a pool */
        pid_t child = start_child();
        if (child == 0)
            _exit(!runs_right(model, 1) || !runs_right(workers[0].model, workers[0].terms) ||
                  !runs_right(workers[1].model, workers[1].terms) ||
                  try_model(UNSEEN_TERMS, NULL, NULL) == FAILED || count_threads() < 2);
        assert_int_equal(await_child(child), 0);
    }
    stop_workers(workers, COUNT_OF(workers), 1);
    irscope_free(model);
}

int main(void)
{
    setenv("OMP_NUM_THREADS", "2", true);
    setenv("OMP_WAIT_POLICY", "passive", true);
#define SCRATCH_TEST(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(models_of_a_process_share_their_code),
        SCRATCH_TEST(racing_processes_leave_one_entry_for_the_next),
        SCRATCH_TEST(a_damaged_entry_is_compiled_again_and_replaced),
        SCRATCH_TEST(a_cache_that_cannot_be_written_costs_only_a_compilation),
        SCRATCH_TEST(what_others_can_write_is_not_trusted),
        SCRATCH_TEST(a_full_cache_drops_what_was_unused_for_longest),
        SCRATCH_TEST(threads_compile_and_run_their_own_models_at_once),
        cmocka_unit_test(products_are_planned_again_for_more_threads_only),
        cmocka_unit_test(a_child_runs_old_models_and_compiles_new_ones),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
