/* What stands around a program's nodes: its inputs, its results and its signature. */
#include "ir/pt2/writer.h"

/* The kinds of input that the archive itself provides. */
static const struct {
    const char *tag, *key, *printed;
} weight_kinds[] = {{"parameter", "parameter_name", "PARAMETER"},
                    {"buffer", "buffer_name", "BUFFER"},
                    {"tensor_constant", "tensor_constant_name", "CONSTANT_TENSOR"}};

static const cJSON *graph_of(const cJSON *program)
{
    return json_member(json_member(program, "graph_module"), "graph");
}

static const cJSON *specs_of(const cJSON *program, const char *side)
{
    return json_member(json_member(json_member(program, "graph_module"), "signature"), side);
}

/* A spec is an object with one member, whose name is its kind. */
static const cJSON *spec_body(const cJSON *spec)
{
    return cJSON_IsObject(spec) ? spec->child : NULL;
}

static const char *spec_name(const cJSON *spec)
{
    const cJSON *body = spec_body(spec), *argument = json_member(body, "arg");
    const char *name = json_string(argument ? argument : body, "name");
    return name ? name : argument_name(argument);
}

static int weight_kind(const cJSON *spec)
{
    int kind = COUNT_OF(weight_kinds) - 1;
    while (kind >= 0 && !json_member(spec, weight_kinds[kind].tag))
        kind--;
    return kind;
}

static const char *weight_key(const cJSON *spec)
{
    int kind = weight_kind(spec);
    return kind < 0 ? NULL : json_string(spec_body(spec), weight_kinds[kind].key);
}

static const cJSON *baked_value(const cJSON *spec)
{
    return json_member(json_member(spec, "constant_input"), "value");
}

static void write_inputs(const FxWriter *writer, const cJSON *program)
{
    buffer_puts(writer->out, "    def forward(self");
    JSON_FOR_EACH (spec, specs_of(program, "input_specs")) {
        buffer_puts(writer->out, ",\n");
        write_declaration(writer, spec_name(spec));
        if (baked_value(spec)) {
            buffer_puts(writer->out, " = ");
            write_argument(writer, baked_value(spec));
        }
    }
    buffer_puts(writer->out, "):\n");
}

/* The input whose new value an output is, or NULL. */
static const char *mutated_input(const cJSON *spec, const Map *by_key)
{
    const char *key = json_string(json_member(spec, "buffer_mutation"), "buffer_name");
    key = key ? key : json_string(json_member(spec, "parameter_mutation"), "parameter_name");
    const MapEntry *weight = key ? map_find(by_key, key, strlen(key)) : NULL;
    return weight ? weight->pointer
                  : json_string(json_member(spec, "user_input_mutation"), "user_input_name");
}

/* A functional graph returns what the model wrote to its inputs. As exported_program.module() does,
 * this makes them writes again, and leaves the results that the model has. */
static void write_results(const FxWriter *writer, const cJSON *program)
{
    Buffer *out = writer->out, results = {0};
    FxWriter later = {writer->context, &results, writer->fault};
    Map by_key = {0};
    JSON_FOR_EACH (spec, specs_of(program, "input_specs")) {
        if (weight_key(spec))
            map_insert(&by_key, weight_key(spec), strlen(weight_key(spec)))->pointer =
                spec_name(spec);
    }
    const cJSON *spec = cJSON_GetArrayItem(specs_of(program, "output_specs"), 0);
    buffer_puts(out, "# No stacktrace found for following nodes\n");
    JSON_FOR_EACH (output, json_member(graph_of(program), "outputs")) {
        const char *target = mutated_input(spec, &by_key);
        if (target) {
            buffer_puts(out, "_written = torch.ops.aten.copy_.default(");
            write_name(writer, target, false);
            buffer_puts(out, ", ");
            write_argument(writer, output);
            buffer_puts(out, ")\n");
        } else if (!json_member(spec, "token")) {
            write_argument(&later, output);
            buffer_puts(&results, ", ");
        }
        spec = spec ? spec->next : NULL;
    }
    buffer_printf(out, "return (%s)\n", buffer_text(&results));
    buffer_free(&results);
    map_free(&by_key);
}

static void write_bound(const FxWriter *writer, const cJSON *bound, const char *otherwise)
{
    int64_t number;
    if (pt2_integer(bound, &number))
        buffer_int(writer->out, number);
    else
        buffer_puts(writer->out, otherwise);
}

static void write_signature(const FxWriter *writer, const cJSON *program)
{
    Buffer *out = writer->out;
    buffer_puts(out, "Graph signature:\n");
    JSON_FOR_EACH (spec, specs_of(program, "input_specs")) {
        write_name(writer, spec_name(spec), false);
        buffer_printf(out, ": %s",
                      weight_key(spec) ? weight_kinds[weight_kind(spec)].printed : "USER_INPUT");
        if (weight_key(spec)) {
            buffer_puts(out, " target=");
            write_string(writer, weight_key(spec));
        }
        buffer_putc(out, '\n');
    }
    buffer_puts(out, "Range constraints: {");
    JSON_FOR_EACH (range, json_member(program, "range_constraints")) {
        write_line_of(writer, slice_of(range->string ? range->string : ""));
        buffer_puts(out, ": VR[");
        write_bound(writer, json_member(range, "min_val"), "-int_oo");
        buffer_puts(out, ", ");
        write_bound(writer, json_member(range, "max_val"), "int_oo");
        buffer_puts(out, range->next ? "], " : "]");
    }
    buffer_puts(out, "}\n");
    JSON_FOR_EACH (guard, json_member(program, "guards_code")) {
        buffer_puts(out, "Guard: ");
        write_line_of(writer, slice_of(cJSON_IsString(guard) ? guard->valuestring : ""));
        buffer_putc(out, '\n');
    }
}

bool pt2_print_program(Context *context, const cJSON *program, Buffer *out)
{
    const cJSON *graph = graph_of(program);
    const char *fault = cJSON_IsArray(json_member(graph, "nodes")) &&
                                cJSON_IsArray(json_member(graph, "outputs")) &&
                                cJSON_IsArray(specs_of(program, "input_specs"))
                            ? NULL
                            : "its JSON is not that of an exported program";
    FxWriter writer = writer_for_graph(&(FxWriter){context, out, &fault}, graph);
    write_inputs(&writer, program);
    write_nodes(&writer, graph);
    write_results(&writer, program);
    write_submodules(&writer, graph);
    write_signature(&writer, program);
    writer_free(&writer);
    if (fault) {
        buffer_truncate(out, 0);
        buffer_puts(out, fault);
    }
    return !fault;
}

static bool write_example_of(const FxWriter *writer, const cJSON *spec)
{
    const char *name = spec_name(spec);
    const cJSON *meta = writer_type(writer, VALUES_TENSOR, name);
    const cJSON *number = writer_type(writer, VALUES_INT, name);
    Tensor *tensor = meta ? pt2_tensor(writer->context, meta) : NULL;
    int64_t hint;
    if (tensor)
        datum_print(datum_tensor(tensor), writer->out);
    else if (pt2_hint(number, &hint))
        buffer_int(writer->out, hint);
    else if (baked_value(spec))
        write_argument(writer, baked_value(spec));
    else
        return false;
    return true;
}

void pt2_print_example(Context *context, const cJSON *program, Buffer *out)
{
    const char *fault = NULL;
    FxWriter writer = writer_for_graph(&(FxWriter){context, out, &fault}, graph_of(program));
    bool is_whole = true;
    JSON_FOR_EACH (spec, specs_of(program, "input_specs")) {
        if (weight_key(spec))
            continue;
        buffer_puts(out, out->length ? ", " : "");
        is_whole &= write_example_of(&writer, spec);
    }
    buffer_truncate(out, is_whole ? out->length : 0);
    writer_free(&writer);
}
