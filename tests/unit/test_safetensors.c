#include "tests/unit/support.h"

#include <unistd.h>

#include "analysis/compile/checkpoint.h"
#include "codegen/reference/data.h"
#include "ir/file.h"
#include "ir/text/safetensors.h"

typedef struct {
    Map tensors;
    TensorFiles files;
    Diagnostic diagnostic;
} File;

static bool read_bytes(Context *context, const Buffer *bytes, File *file)
{
    char path[] = "/tmp/irscope-test-XXXXXX";
    int descriptor = mkstemp(path);
    assert_int_equal(write(descriptor, bytes->data, bytes->length), bytes->length);
    close(descriptor);
    *file = (File){0};
    bool ok = checkpoint_read(context, path, &file->tensors, &file->files, &file->diagnostic);
    unlink(path);
    return ok;
}

static bool read_header(Context *context, const char *header, int data_size, File *file)
{
    Buffer bytes = {0};
    uint64_t length = strlen(header);
    buffer_append(&bytes, &length, sizeof length);
    buffer_puts(&bytes, header);
    buffer_repeat(&bytes, 1, data_size);
    bool ok = read_bytes(context, &bytes, file);
    buffer_free(&bytes);
    return ok;
}

static void close_file(File *file)
{
    map_free(&file->tensors);
    tensor_files_free(&file->files);
}

static const Tensor *find(const File *file, const char *name)
{
    const MapEntry *entry = map_find(&file->tensors, name, strlen(name));
    assert_non_null(entry);
    return entry->pointer;
}

static const char *const names[] = {"flags", "a \"quoted\" name", "empty", "scalar"};

static void print_sample(Context *context, const Tensor **tensors, Buffer *out)
{
    Call call = support_call(context, "Bool(3), Half(2, 5), Float(0, 4), Long()");
    for (int i = 0; i < call.count; i++) {
        tensors[i] = call.arguments[i].tensor;
        tensors[i]->storage->bytes = arena_alloc(&context->arena, tensor_span(tensors[i]) + 1);
        data_randomise(tensors[i], 1, names[i]);
    }
    safetensors_print(names, tensors, call.count, out);
}

static void what_is_written_reads_back(void **state)
{
    const Tensor *tensors[COUNT_OF(names)];
    Buffer bytes = {0}, difference = {0};
    print_sample(*state, tensors, &bytes);
    File file;
    assert_true(read_bytes(*state, &bytes, &file));
    assert_int_equal(file.tensors.count, COUNT_OF(names));
    for (int i = 0; i < COUNT_OF(names); i++)
        assert_true(data_agree(find(&file, names[i]), tensors[i], &difference));
    close_file(&file);
    buffer_free(&bytes);
}

static void a_file_cut_anywhere_is_refused(void **state)
{
    const Tensor *tensors[COUNT_OF(names)];
    Buffer bytes = {0};
    print_sample(*state, tensors, &bytes);
    while (bytes.length) {
        buffer_truncate(&bytes, bytes.length - 1);
        File file;
        assert_false(read_bytes(*state, &bytes, &file));
        support_assert_contains(file.diagnostic.message, "irscope-test-");
        close_file(&file);
    }
    buffer_free(&bytes);
}

#define ENTRY(dtype, shape, offsets) \
    "\"x\":{\"dtype\":\"" dtype "\",\"shape\":" shape ",\"data_offsets\":" offsets "}"

static void metadata_and_unaligned_data_are_fine(void **state)
{
    File file;
    assert_true(read_header(
        *state, "{\"__metadata__\":{\"format\":\"pt\"}, " ENTRY("I32", "[1]", "[0,4]") "}", 4,
        &file));
    const char *bytes = tensor_bytes(find(&file, "x"));
    assert_int_equal((uintptr_t)bytes % 4, 0);
    assert_int_equal(element_load(DTYPE_INT, bytes, 0).integer.value, 0x01010101);
    close_file(&file);
}

#define VIEW(rest)                                                                                            \
    "{\"__metadata__\":{\"irscope.views\":\"{\\\"v\\\":{\\\"storage\\\":\\\"x\\\",\\\"dtype\\\":\\\"I16\\\"," \
    "\\\"shape\\\":[2],\\\"strides\\\":[2],\\\"offset\\\":" rest                                              \
    "}}\",\"tied\":\"x\"}," ENTRY("F32", "[2]", "[0,8]") "}"

static void ties_and_views_share_a_storage(void **state)
{
    File file;
    assert_true(read_header(*state, VIEW("1"), 8, &file));
    assert_ptr_equal(find(&file, "tied"), find(&file, "x"));
    const Tensor *view = find(&file, "v");
    assert_ptr_equal(view->storage, find(&file, "x")->storage);
    assert_int_equal(view->offset.value, 1);
    assert_int_equal(view->strides[0].value, 2);
    close_file(&file);
}

/* The bytes of a large tensor are read only for a run, and are then the program's own. */
static void a_file_that_is_cut_later_harms_nothing(void **state)
{
    for (int is_loaded = 0; is_loaded < 2; is_loaded++) {
        File file;
        assert_true(read_header(*state, "{" ENTRY("U8", "[9000]", "[0,9000]") "}", 9000, &file));
        assert_null(find(&file, "x")->storage->bytes);
        assert_true(!is_loaded || tensor_files_load(&file.files, &file.tensors, &file.diagnostic));
        char path[64];
        snprintf(path, sizeof path, "/proc/self/fd/%d", fileno(file.files.items[0]->stream));
        assert_int_equal(truncate(path, 0), 0);
        assert_int_equal(tensor_files_load(&file.files, &file.tensors, &file.diagnostic),
                         is_loaded);
        if (is_loaded)
            assert_int_equal(find(&file, "x")->storage->bytes[8999], 1);
        else
            support_assert_contains(file.diagnostic.message, "was changed while it was being read");
        close_file(&file);
    }
}

static void a_damaged_header_gets_its_cause(void **state)
{
    static const char *const cases[][2] = {
        {"PK", "not a safetensors file"},
        {"{\"x\":", "not valid JSON"},
        {"{\"x\":3}", "no \"dtype\""},
        {"{" ENTRY("F31", "[2]", "[0,8]") "}", "no \"dtype\""},
        {"{" ENTRY("F32", "[-2]", "[0,8]") "}", "needs a \"shape\""},
        {"{" ENTRY("F32", "[1.5]", "[0,6]") "}", "needs a \"shape\""},
        {"{" ENTRY("F32", "[2]", "[0]") "}", "needs two"},
        {"{" ENTRY("F32", "[2]", "[8,0]") "}", "do not fit"},
        {"{" ENTRY("F32", "[4294967296,4294967296]", "[0,0]") "}", "do not fit"},
        {"{" ENTRY("F32", "[2]", "[4,12]") "}", "past the end"},
        {"{" ENTRY("F32", "[1]", "[0,4]") "," ENTRY("F32", "[1]", "[4,8]") "}", "listed twice"},
        {VIEW("2"), "a view that does not fit"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        File file;
        assert_false(read_header(*state, cases[i][0], 8, &file));
        support_assert_contains(file.diagnostic.message, cases[i][1]);
        close_file(&file);
    }
}

static void a_path_that_cannot_be_used_is_named(void **state)
{
    File file = {0};
    assert_false(checkpoint_read(*state, "/tmp", &file.tensors, &file.files, &file.diagnostic));
    support_assert_contains(file.diagnostic.message, "/tmp: it is not a regular file");
    assert_false(file_write(*state, "/tmp/irscope-no-such-folder/out", "x", 1, &file.diagnostic));
    support_assert_contains(file.diagnostic.message,
                            "cannot write /tmp/irscope-no-such-folder/out");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CONTEXT_TEST(what_is_written_reads_back),
        CONTEXT_TEST(a_file_cut_anywhere_is_refused),
        CONTEXT_TEST(metadata_and_unaligned_data_are_fine),
        CONTEXT_TEST(ties_and_views_share_a_storage),
        CONTEXT_TEST(a_file_that_is_cut_later_harms_nothing),
        CONTEXT_TEST(a_damaged_header_gets_its_cause),
        CONTEXT_TEST(a_path_that_cannot_be_used_is_named),
    };
    return cmocka_run_group_tests_name("safetensors", tests, NULL, NULL);
}
