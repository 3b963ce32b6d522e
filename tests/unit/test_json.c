#include "ir/text/json.h"
#include "tests/unit/support.h"

static void only_nodes_have_an_op(void **state)
{
    Graph *graph = support_read(*state, "graph(%op):\n"
                                        "%1 : int = prim::G_0[op=\"x\"](%op) # a.py:1:2\n"
                                        "return (%1)\n"
                                        "with prim::G_0 = graph():\n= ^f()()\nreturn ()\n");
    cJSON *json = json_from_graph(graph);
    char *text = cJSON_PrintUnformatted(json);
    assert_string_equal(
        text, "{\"inputs\":[{\"name\":\"op\",\"type\":\"Tensor\"}],\"nodes\":[{\"op\":\"prim::G\","
              "\"inputs\":[\"op\"],\"outputs\":[{\"name\":\"1\",\"type\":\"int\"}],"
              "\"attributes\":[{\"name\":\"op\",\"value\":\"\\\"x\\\"\"}],"
              "\"location\":\"a.py:1:2\",\"subgraph\":{\"inputs\":[],\"nodes\":["
              "{\"op\":\"prim::PythonOp\",\"inputs\":[],\"outputs\":[],\"attributes\":["
              "{\"name\":\"^name\",\"value\":\"\\\"f\\\"\"},"
              "{\"name\":\"^arguments\",\"value\":\"\\\"\\\"\"}]}],\"results\":[]}}],"
              "\"results\":[\"1\"]}");
    cJSON_free(text);
    cJSON_Delete(json);
    graph_free(graph);
}

static void integers_are_exact(void **state)
{
    cJSON *answer = json_new_answer();
    cJSON_AddItemToObject(answer, "n", json_integer(INT64_MAX));
    json_add_text(answer, "none", NULL);
    Buffer text = {0};
    json_finish(answer, &text);
    assert_string_equal(context_take(*state, &text),
                        "{\n\t\"version\":\t1,\n\t\"n\":\t9223372036854775807,\n"
                        "\t\"none\":\tnull\n}\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CONTEXT_TEST(only_nodes_have_an_op),
        CONTEXT_TEST(integers_are_exact),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
