#include "tests/unit/support.h"

#include <unistd.h>

#include "codegen/runtime/data.h"
#include "ir/text/safetensors.h"

typedef struct {
    Map tensors;
    MappingList mappings;
    Diagnostic diagnostic;
} File;

static bool read_bytes(Context *context, const Buffer *bytes, File *file)
{
    char path[] = "/tmp/irscope-test-XXXXXX";
    close(mkstemp(path));
    *file = (File){0};
    assert_true(file_write(context, path, bytes->data, bytes->length, &file->diagnostic));
    bool ok = safetensors_read(context, path, &file->tensors, &file->mappings, &file->diagnostic);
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
    mappings_free(&file->mappings);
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
        tensors[i]->storage->bytes = arena_alloc(&context->arena, heap_span(tensors[i]) + 1);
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
    assert_false(safetensors_read(*state, "/tmp", &file.tensors, &file.mappings, &file.diagnostic));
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
        CONTEXT_TEST(a_damaged_header_gets_its_cause),
        CONTEXT_TEST(a_path_that_cannot_be_used_is_named),
    };
    return cmocka_run_group_tests_name("safetensors", tests, NULL, NULL);
}
