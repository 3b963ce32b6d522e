/* Complex numbers, each of which is a last dimension of two reals. */
#include "analysis/eval/layout.h"
#include "analysis/eval/view.h"
#include "ir/element.h"

enum { RADIX_LIMIT = 32 };

static bool has_whole_pairs(const Tensor *tensor)
{
    int last = tensor->rank - 1;
    bool fits = tensor->strides[last].value == 1 && tensor->offset.value % 2 == 0;
    for (int d = 0; d < last; d++)
        fits &= tensor->sizes[d].value == 1 || tensor->strides[d].value % 2 == 0;
    return fits || tensor_numel(tensor).value == 0;
}

bool rule_view_as_complex(RuleCall *call)
{
    const Tensor *self = call->self;
    if (!dtype_paired(self->dtype))
        return call_refuse(call, "its dtype has no such view");
    if (self->rank == 0 || !size_is(self->sizes[self->rank - 1], 2))
        return call_refuse(call, "its last size must be 2");
    if (!has_whole_pairs(self))
        return call_refuse(call, "its last stride must be 1, and the others and its offset even");
    Tensor *view = tensor_new_view(call->arena, self, self->rank - 1);
    for (int d = 0; d < view->rank; d++) {
        view->sizes[d] = self->sizes[d];
        view->strides[d] = size_floor_div(self->strides[d], size_of(2));
    }
    view->offset = size_floor_div(self->offset, size_of(2));
    view->dtype = dtype_paired(self->dtype);
    return call_return_tensor(call, view);
}

/* Both parts, or the one that its row implies. */
bool rule_view_as_real(RuleCall *call)
{
    int64_t part = call_int(call, "part", -1);
    if (!dtype_is_complex(call->self->dtype))
        return part == 0 ? call_return_tensor(call, call->self)
                         : call_refuse(call, "it needs complex numbers");
    Tensor *view = tensor_as_reals(call->arena, call->self);
    view->rank -= part >= 0;
    view->offset = size_add(view->offset, size_of(part == 1));
    return call_return_tensor(call, view);
}

/* PyTorch marks a view as conjugate. Here the numbers are worked out at once. */
bool rule_conjugate(RuleCall *call)
{
    call_return_tensor(call, call->self);
    if (call_has(call, "dim0") && !rule_transpose(call))
        return false;
    const Tensor *view = call->results[0].tensor;
    if (!dtype_is_complex(view->dtype))
        return true;
    Tensor *copy = call_tensor(call, view->dtype, view->sizes, view->rank);
    layout_preserve(copy, view);
    return call_return_tensor(call, copy);
}

bool rule_complex_number(RuleCall *call)
{
    Tensor *number = call_tensor(call, DTYPE_COMPLEX_DOUBLE, (Size[1]){0}, 0);
    number->wrapped = true;
    return call_return_tensor(call, number);
}

/* The factor that a Fourier transform of n terms takes off first: the largest small one up to the
 * root, else the smallest. It is n if that is small or prime. */
bool rule_radix(RuleCall *call)
{
    int64_t n = call_int(call, "n", 1), radix = n;
    if (n < 1)
        return call_refuse(call, "a transform needs at least one term");
    for (int64_t r = 2;
         n > RADIX_LIMIT && r <= MIN(n / r, INT16_MAX) && (r <= RADIX_LIMIT || radix == n); r++)
        radix = n % r == 0 ? r : radix;
    return call_return(call, datum_int(radix));
}
