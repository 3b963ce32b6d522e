#include "tests/unit/support.h"

#include "viz/paths.h"

static void expect(const char *text, const char *wanted)
{
    Buffer out = {0};
    paths_shorten(text, &out);
    assert_string_equal(buffer_text(&out), wanted);
    buffer_free(&out);
}

static void a_path_loses_its_folders(void **state)
{
    (void)state;
    expect("aten::tanh(%x) # /home/me/net.py:8:4", "aten::tanh(%x) # …/net.py:8:4");
    expect("from /a/old to /b/c/new/", "from …/old to …/new/");
    expect("from /a/old.ir to b/new.ir", "from …/old.ir to b/new.ir");
    expect("load('~/data/w.pt'), ~me/data/b.pt", "load('…/w.pt'), …/b.pt");
    expect("\033[1;31m/srv/app/net.py:3\033[0m", "\033[1;31m…/net.py:3\033[0m");
    expect("(file:///srv/app/net.py)", "(…/net.py)");
    expect("/opt/env/lib/site-packages/torch/nn/linear.py:9", "…/torch/nn/linear.py:9");
}

static void a_folder_may_have_any_name(void **state)
{
    (void)state;
    expect("/Users/My Name/Bob's work/net.py:1 and on", "…/net.py:1 and on");
    expect("at /Users/My\n  Name/net.py:1", "at …/net.py:1");
    expect("C:\\Program Files (x86)\\app\\net.py:1", "…/net.py:1");
    expect("\"C:\\\\Users\\\\me\\\\net.py\"", "\"…/net.py\"");
    expect("\\\\server\\share\\net.py", "…/net.py");
    expect("load('/home/me/secr...", "load('…/...");
}

static void other_text_stays(void **state)
{
    (void)state;
    static const char *const texts[] = {"samples/cell.ir",
                                        "a / b / c, a // b, 4/9",
                                        "/* a comment */",
                                        "%/layer1/conv/Conv_output_0",
                                        "scope: __module.a/__module.a.b",
                                        "https://example.org/docs/page.html",
                                        "<g id=\"n1\"/></g>",
                                        "/"};
    for (int i = 0; i < COUNT_OF(texts); i++)
        expect(texts[i], texts[i]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_path_loses_its_folders),
        cmocka_unit_test(a_folder_may_have_any_name),
        cmocka_unit_test(other_text_stays),
    };
    return cmocka_run_group_tests_name("paths", tests, NULL, NULL);
}
