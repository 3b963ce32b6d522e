#include "codegen/runtime/reals.h"

#include "codegen/runtime/data.h"

int64_t reals_count(const Tensor *tensor, int first, int end)
{
    int64_t count = 1;
    for (int d = first; d < end; d++)
        count *= tensor->sizes[d].value;
    return count;
}

double *reals_new(const Tensor *tensor)
{
    return NEW(double, (size_t)tensor_numel(tensor).value + 1);
}

double *reals_read(const Tensor *tensor)
{
    double *reals = reals_new(tensor);
    Cursor reader;
    cursor_start(&reader, tensor, tensor);
    for (int64_t i = 0, count = tensor_numel(tensor).value; i < count; i++)
        reals[i] = datum_real(cursor_read(&reader));
    return reals;
}

void reals_write(const Tensor *tensor, const double *reals)
{
    Cursor writer;
    cursor_start(&writer, tensor, tensor);
    for (int64_t i = 0, count = tensor_numel(tensor).value; i < count; i++)
        cursor_write(&writer, datum_float(reals[i]));
}

const Tensor *reals_argument(const Evaluator *evaluator, const char *name)
{
    Datum argument = eval_argument(evaluator, name);
    return argument.kind == DATUM_TENSOR ? argument.tensor : NULL;
}

double reals_option(const Evaluator *evaluator, const char *name, int index, double otherwise)
{
    Datum option = eval_argument(evaluator, name);
    if (datum_has_items(option) && option.list->count)
        option = option.list->items[MIN(index, option.list->count - 1)];
    return datum_is_number(option) ? datum_real(option) : otherwise;
}

bool reals_name_has(const Overload *overload, const char *part)
{
    const char *schema = overload->row->schema, *found = strstr(schema, part);
    return found && found < strchr(schema, '(');
}

int reals_spatial_rank(const Overload *overload, const Tensor *self)
{
    const char *schema = overload->row->schema;
    char digit = schema[strcspn(schema, "123(")];
    return digit == '(' ? self->rank - 2 : digit - '0';
}
