#include "ir/type.h"

static const char *const kind_names[] = {
    [TYPE_TENSOR] = "Tensor", [TYPE_INT] = "int",       [TYPE_FLOAT] = "float",
    [TYPE_BOOL] = "bool",     [TYPE_SCALAR] = "Scalar", [TYPE_STRING] = "str",
    [TYPE_DEVICE] = "Device", [TYPE_NONE] = "NoneType", [TYPE_FUNCTION] = "Function",
    [TYPE_ANY] = "Any",
};

static const struct {
    const char *open, *close;
} brackets[] = {
    [TYPE_LIST] = {"", "[]"},     [TYPE_OPTIONAL] = {"", "?"},      [TYPE_TUPLE] = {"(", ")"},
    [TYPE_DICT] = {"Dict(", ")"}, [TYPE_FUTURE] = {"Future[", "]"}, [TYPE_UNION] = {"Union(", ")"},
};

/* A type's spelling is its identity. `model` is copied only the first time it is seen. */
static const Type *intern(Context *context, const char *text, size_t length, const Type *model)
{
    MapEntry *entry = map_insert(&context->types, text, length);
    if (entry->pointer)
        return entry->pointer;

    Arena *arena = &context->arena;
    Type *type = arena_copy(arena, model, sizeof *model);
    TensorType *tensor = &type->tensor;
    size_t dimension_bytes = sizeof(int64_t) * (size_t)MAX(tensor->rank, 0);
    type->text = entry->key;
    type->elements = arena_copy(arena, model->elements, sizeof(Type *) * model->element_count);
    tensor->sizes = arena_copy(arena, tensor->sizes, dimension_bytes);
    if (tensor->strides || tensor->rank == 0)
        tensor->strides = arena_copy(arena, tensor->strides, dimension_bytes);
    if (tensor->device)
        tensor->device = context_string(context, tensor->device);
    return entry->pointer = type;
}

const Type *type_spelled(Context *context, TypeKind kind, const char *text, size_t length,
                         const Type *const *elements, int count)
{
    Type model = {kind, NULL, count, elements, {.rank = RANK_UNKNOWN}};
    return intern(context, text, length, &model);
}

const Type *type_basic(Context *context, TypeKind kind)
{
    return type_spelled(context, kind, kind_names[kind], strlen(kind_names[kind]), NULL, 0);
}

static void print_sizes(const int64_t *sizes, int rank, bool symbols, Buffer *out)
{
    for (int d = 0; d < rank; d++) {
        buffer_puts(out, d ? ", " : "");
        if (sizes[d] == SIZE_UNKNOWN) {
            buffer_putc(out, '*');
        } else if (sizes[d] < 0 && symbols) {
            buffer_puts(out, "SS(");
            buffer_int(out, sizes[d]);
            buffer_putc(out, ')');
        } else {
            buffer_int(out, sizes[d]);
        }
    }
}

static void begin_field(const char *name, Buffer *out)
{
    buffer_puts(out, out->data[out->length - 1] == '(' ? "" : ", ");
    buffer_puts(out, name);
}

static void print_tensor(const TensorType *tensor, Buffer *out)
{
    buffer_puts(out, dtype_name(tensor->dtype));
    if (tensor->rank == RANK_UNKNOWN && tensor->dtype != DTYPE_UNKNOWN)
        buffer_puts(out, "Tensor");
    if (tensor->rank != RANK_UNKNOWN || tensor->requires_grad != MAYBE || tensor->device) {
        buffer_putc(out, '(');
        print_sizes(tensor->sizes, tensor->rank, true, out);
        if (tensor->strides && tensor->rank > 0) {
            begin_field("strides=[", out);
            print_sizes(tensor->strides, tensor->rank, false, out);
            buffer_putc(out, ']');
        }
        if (tensor->requires_grad != MAYBE)
            begin_field(tensor->requires_grad == YES ? "requires_grad=1" : "requires_grad=0", out);
        if (tensor->device) {
            begin_field("device=", out);
            buffer_puts(out, tensor->device);
        }
        buffer_putc(out, ')');
    }
    buffer_puts(out, tensor->undefined ? "[Undefined]" : "");
}

const Type *type_tensor(Context *context, const TensorType *tensor)
{
    Type model = {.kind = TYPE_TENSOR, .tensor = *tensor};
    /* `Tensor(requires_grad=0)` is how PyTorch prints an unknown rank, so it cannot mean rank 0. */
    if (tensor->dtype == DTYPE_UNKNOWN && tensor->rank == 0)
        model.tensor.rank = RANK_UNKNOWN;
    if (model.tensor.rank == RANK_UNKNOWN)
        model.tensor.strides = NULL;
    Buffer *text = &context->scratch;
    buffer_truncate(text, 0);
    print_tensor(&model.tensor, text);
    return intern(context, text->data, text->length, &model);
}

const Type *type_coarse(Context *context, const TensorType *tensor)
{
    int64_t sizes[RANK_LIMIT];
    for (int d = 0; d < RANK_LIMIT; d++)
        sizes[d] = SIZE_UNKNOWN;
    return type_tensor(context, &(TensorType){tensor->dtype, tensor->rank, sizes, NULL,
                                              tensor->requires_grad, tensor->device});
}

const Type *type_container(Context *context, TypeKind kind, const Type *const *elements, int count)
{
    Buffer *text = &context->scratch;
    buffer_truncate(text, 0);
    buffer_puts(text, brackets[kind].open);
    for (int i = 0; i < count; i++) {
        buffer_puts(text, i ? ", " : "");
        buffer_puts(text, elements[i]->text);
    }
    buffer_puts(text, brackets[kind].close);
    return type_spelled(context, kind, text->data, text->length, elements, count);
}

const Type *type_list(Context *context, const Type *element)
{
    return type_container(context, TYPE_LIST, &element, 1);
}

bool type_is_complete(const Type *type)
{
    const TensorType *tensor = &type->tensor;
    if (type->kind != TYPE_TENSOR || !tensor->dtype || !tensor->device || !tensor->strides)
        return false;
    for (int d = 0; d < tensor->rank; d++) {
        if (tensor->sizes[d] < 0 || tensor->strides[d] < 0)
            return false;
    }
    return true;
}

bool type_is_number(const Type *type)
{
    return type->kind >= TYPE_INT && type->kind <= TYPE_SCALAR;
}

bool type_holds_tensors(const Type *type)
{
    for (int i = 0; i < type->element_count; i++) {
        if (type_holds_tensors(type->elements[i]))
            return true;
    }
    return type->kind == TYPE_TENSOR;
}

const Type *type_merge(Context *context, const Type *a, const Type *b)
{
    if (a == b)
        return a;
    const TensorType *x = &a->tensor, *y = &b->tensor;
    int64_t sizes[RANK_LIMIT];
    TensorType merged = {
        .dtype = x->dtype == y->dtype ? x->dtype : DTYPE_UNKNOWN,
        .rank = x->rank == y->rank ? x->rank : RANK_UNKNOWN,
        .sizes = sizes,
        .strides = y->strides ? x->strides : NULL,
        .requires_grad = x->requires_grad == y->requires_grad ? x->requires_grad : MAYBE,
        .device = x->device == y->device ? x->device : NULL,
    };
    for (int d = 0; d < merged.rank; d++) {
        sizes[d] = x->sizes[d] == y->sizes[d] ? x->sizes[d] : SIZE_UNKNOWN;
        if (merged.strides && x->strides[d] != y->strides[d])
            merged.strides = NULL;
    }
    return type_tensor(context, &merged);
}

const Type *type_with_gradient(Context *context, const Type *tensor, Tristate requires_grad)
{
    TensorType changed = tensor->tensor;
    changed.requires_grad = requires_grad;
    return type_tensor(context, &changed);
}

const Type *type_erase(Context *context, const Type *type)
{
    if (type->kind == TYPE_TENSOR)
        return type_basic(context, TYPE_TENSOR);
    if (!type_holds_tensors(type))
        return type;
    const Type **elements = NEW(const Type *, type->element_count);
    bool changed = false;
    for (int i = 0; i < type->element_count; i++) {
        elements[i] = type_erase(context, type->elements[i]);
        changed |= elements[i] != type->elements[i];
    }
    if (changed && type->kind != TYPE_NAMED)
        type = type_container(context, type->kind, elements, type->element_count);
    free(elements);
    return type;
}

void type_print_brief(const Type *type, Buffer *out)
{
    if (type->kind != TYPE_TENSOR) {
        buffer_puts(out, type->text);
        return;
    }
    const TensorType *full = &type->tensor;
    print_tensor(&(TensorType){.dtype = full->dtype, .rank = full->rank, .sizes = full->sizes},
                 out);
}
