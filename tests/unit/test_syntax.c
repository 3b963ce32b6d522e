/* Types and attribute values. */
#include "tests/unit/support.h"

static const Type *read_type(Context *context, const char *text)
{
    Graph *graph =
        support_read(context, context_printf(context, "graph(%%x : %s):\nreturn ()", text));
    const Type *type = value_type(graph, support_value(graph, "x"));
    graph_free(graph);
    return type;
}

static const Literal *read_literal(Context *context, const char *type, const char *text)
{
    const char *node = context_printf(context, "%%x : %s = a::b[value=%s, c=1]()", type, text);
    Graph *graph = support_read(context, context_printf(context, "graph():\n%s\nreturn ()", node));
    const Literal *literal = node_attribute(graph, support_node(graph, "a::b"), "value");
    graph_free(graph);
    return literal;
}

static void types_take_their_newest_spelling(void **state)
{
    static const struct {
        TypeKind kind;
        const char *text, *newest;
    } cases[] = {
        {TYPE_TENSOR, "UNKNOWN_TYPE", "Tensor"},
        {TYPE_TENSOR, "Undefined", "Tensor[Undefined]"},
        {TYPE_TENSOR, "Int()"},
        {TYPE_TENSOR, "FloatTensor(device=xla:0)"},
        {TYPE_TENSOR, "Tensor(requires_grad=1)"},
        {TYPE_TENSOR, "Tensor(SS(-8), 640)"},
        {TYPE_TENSOR, "QUInt8(*, 7, strides=[7, 1])"},
        {TYPE_TENSOR, "Half(6:7,7:1, device=cuda:3)", "Half(6, 7, strides=[7, 1], device=cuda:3)"},
        {TYPE_OPTIONAL, "float[]?"},
        {TYPE_LIST, "Long(3, device=cpu)[]"},
        {TYPE_LIST, "List[Optional[Dynamic]]", "Tensor?[]"},
        {TYPE_TUPLE, "()"},
        {TYPE_TUPLE, "(string?, (None))", "(str?, (NoneType))"},
        {TYPE_TUPLE, "NamedTuple(a : Dynamic, b : int[] = [1, 2])",
         "NamedTuple(a : Tensor, b : int[] = [1, 2])"},
        {TYPE_DICT, "Dict(int, Dict(str, Tensor))"},
        {TYPE_FUTURE, "Future[Float(3, device=cpu)]"},
        {TYPE_UNION, "Union(int, str, NoneType)"},
        {TYPE_NAMED, "RRef[Dict(str, int)]"},
        {TYPE_NAMED, "Enum<__torch__.Mood>"},
        {TYPE_NAMED, "__torch__.my-zoo.___torch_mangle_58.Gate"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        const Type *type = read_type(*state, cases[i].text);
        assert_string_equal(type->text, cases[i].newest ? cases[i].newest : cases[i].text);
        assert_int_equal(type->kind, cases[i].kind);
        assert_ptr_equal(read_type(*state, type->text), type);
    }
}

static void literals_keep_their_spelling(void **state)
{
    static const struct {
        LiteralKind kind;
        const char *text, *meaning;
    } cases[] = {
        {LITERAL_DATUM, "-9223372036854775808", "-9223372036854775808"},
        {LITERAL_DATUM, "0.29999999999999999", "0.3"},
        {LITERAL_DATUM, "-inf", "-inf"},
        {LITERAL_DATUM, "\"won\\'t ], \\\"x\\ty\\303\\251\"", "\"won't ], \\\"x\\011yé\""},
        {LITERAL_DATUM, "[4,8.]", "[4, 8.0]"},
        {LITERAL_DATUM, "annotate(List[float], [])", "[]"},
        {LITERAL_DATUM, "{\"a\": (None,), \"b\": True}", "{\"a\": (None,), \"b\": True}"},
        {LITERAL_DATUM, "[torch.device(\"cpu\")]", "[\"cpu\"]"},
        {LITERAL_TYPES, "[Int(4, strides=[1]), Tensor(requires_grad=0)]", "?"},
        {LITERAL_TENSOR, "<Tensor>", "?"},
        {LITERAL_TENSOR, "{(2,5)}", "?"},
        {LITERAL_TENSOR, " 1  2 [ CPULongType{3} ]", "?"},
        {LITERAL_OPAQUE, "[<Tensors>]", "?"},
        {LITERAL_OPAQUE, "object(0x51f0aa0)", "?"},
        {LITERAL_OPAQUE, "Enum<__torch__.Mood.CALM>", "?"},
        {LITERAL_OPAQUE, "1.+2.j", "?"},
        {LITERAL_OPAQUE, "reflect", "?"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        const Literal *literal = read_literal(*state, "Any", cases[i].text);
        Buffer meaning = {0};
        datum_print(literal->datum, &meaning);
        assert_string_equal(literal->text, cases[i].text);
        assert_string_equal(context_take(*state, &meaning), cases[i].meaning);
        assert_int_equal(literal->kind, cases[i].kind);
    }
}

static void printed_tensors_have_elements(void **state)
{
    static const struct {
        const char *type, *text, *tensor;
        double last;
    } cases[] = {
        {"Float(1, 1)", "{9}", "Float(1, 1)", 9},
        {"Tensor", "{4e-03}", "Double()", 0.004},
        {"Tensor", " 7  8  9  6 [ CPULongType{2,2} ]", "Long(2, 2)", 6},
        {"Tensor", "-1  3 [ Variable[CPUIntType]{2} ]", "Int(2)", 3},
        {"Tensor", "0.01 * -3.1  4.2 [ CUDAFloatType{2} ]", "Float(2, device=cuda:0)", 0.042},
        {"Tensor", "(1,.,.) =  0.1 *  1  (2,.,.) =   5 [ CPUHalfType{2,1,1} ]", "Half(2, 1, 1)", 5},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        Datum datum = read_literal(*state, cases[i].type, cases[i].text)->datum;
        Buffer text = {0};
        datum_print(datum, &text);
        assert_string_equal(context_take(*state, &text), cases[i].tensor);
        Datum last = datum.tensor->elements[tensor_numel(datum.tensor).value - 1];
        assert_int_equal(last.kind == DATUM_FLOAT, dtype_is_floating(datum.tensor->dtype));
        assert_float_equal(datum_real(last), cases[i].last, 1e-9);
    }
    assert_ptr_not_equal(read_literal(*state, "Int()", "{1}"),
                         read_literal(*state, "Int()", "{1}"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CONTEXT_TEST(types_take_their_newest_spelling),
        CONTEXT_TEST(literals_keep_their_spelling),
        CONTEXT_TEST(printed_tensors_have_elements),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
