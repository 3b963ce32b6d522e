#include "ir/literal.h"

const Literal *literal_intern(Context *context, const char *text, size_t length, Literal model)
{
    static const char tensor_list[] = "[<Tensors>]";
    if (model.kind == LITERAL_TENSOR ||
        (length == strlen(tensor_list) && memcmp(text, tensor_list, length) == 0)) {
        model.text = context_intern(context, text, length);
        return arena_copy(&context->arena, &model, sizeof model);
    }
    MapEntry *entry = map_insert(&context->literals, text, length);
    if (!entry->pointer) {
        model.text = entry->key;
        entry->pointer = arena_copy(&context->arena, &model, sizeof model);
    }
    return entry->pointer;
}

const Literal *literal_find(Context *context, const char *text, size_t length)
{
    const MapEntry *entry = map_find(&context->literals, text, length);
    return entry ? entry->pointer : NULL;
}

static const Literal *finish(Context *context, Buffer *text, Literal model)
{
    const Literal *literal = literal_find(context, buffer_text(text), text->length);
    if (!literal) {
        model.datum = datum_copy(&context->arena, model.datum);
        model.types = arena_copy(&context->arena, model.types, sizeof(Type *) * model.type_count);
        literal = literal_intern(context, buffer_text(text), text->length, model);
    }
    buffer_free(text);
    return literal;
}

static void spell(Datum datum, const Type *type, Buffer *out)
{
    if (datum.kind == DATUM_FLOAT) {
        real_print(datum.real, out);
    } else if (datum.kind != DATUM_LIST) {
        datum_print(datum, out);
    } else if (datum.list->count == 0 && type && type->kind == TYPE_LIST) {
        buffer_printf(out, "annotate(List[%s], [])", type->elements[0]->text);
    } else {
        buffer_putc(out, '[');
        for (int i = 0; i < datum.list->count; i++) {
            buffer_puts(out, i ? ", " : "");
            spell(datum.list->items[i], NULL, out);
        }
        buffer_putc(out, ']');
    }
}

const Literal *literal_from_datum(Context *context, Datum datum, const Type *type)
{
    /* On its own a bool is printed as a number, and a device as a string. */
    if (datum.kind == DATUM_BOOL || datum.kind == DATUM_DEVICE)
        datum.kind = datum.kind == DATUM_BOOL ? DATUM_INT : DATUM_STRING;
    Buffer text = {0};
    spell(datum, type, &text);
    return finish(context, &text, (Literal){.kind = LITERAL_DATUM, .datum = datum});
}

const Literal *literal_int(Context *context, int64_t number)
{
    return literal_from_datum(context, datum_int(number), NULL);
}

const Literal *literal_string(Context *context, const char *text)
{
    Datum string = {DATUM_STRING, .text = context_string(context, text)};
    return literal_from_datum(context, string, NULL);
}

const Literal *literal_type(Context *context, const Type *type)
{
    Buffer text = {0};
    buffer_puts(&text, type->text);
    return finish(context, &text,
                  (Literal){.kind = LITERAL_TYPES, .type_count = 1, .types = &type});
}

const Literal *literal_type_list(Context *context, const Type *const *types, int count)
{
    Buffer text = {0};
    buffer_putc(&text, '[');
    for (int i = 0; i < count; i++) {
        buffer_puts(&text, i ? ", " : "");
        buffer_puts(&text, types[i]->text);
    }
    buffer_putc(&text, ']');
    LiteralKind kind = count ? LITERAL_TYPES : LITERAL_DATUM; /* as the reader takes "[]" */
    Datum none = count ? (Datum){0} : datum_new_list(&context->arena, DATUM_LIST, 0);
    return finish(context, &text, (Literal){kind, NULL, none, count, types});
}
