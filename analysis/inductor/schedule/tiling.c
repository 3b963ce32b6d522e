#include "analysis/inductor/schedule/tiling.h"

#include "ir/polynomial.h"

static bool add_piece(LoopPieces *pieces, int loop, int axis, Size size)
{
    if (pieces->count == PIECE_LIMIT)
        return false;
    pieces->items[pieces->count++] = (LoopPiece){loop, axis, size};
    return true;
}

bool loops_cut(SizeList loops, SizeList axes, LoopPieces *pieces)
{
    int axis = -1;
    Size room = size_of(1); /* what is left of that axis */
    pieces->count = 0;
    for (int loop = 0; loop < loops.count; loop++) {
        Size rest = loops.items[loop];
        while (!size_is_one(rest)) {
            while (size_is_one(room) && axis + 1 < axes.count)
                room = axes.items[++axis];
            bool overflows =
                axis + 1 < axes.count && (size_known_lt(room, rest) ||
                                          size_known_lt(size_of(1), index_floor_div(rest, room)));
            Size piece = overflows ? room : rest;
            if (!size_hint(piece) || !size_known_multiple(overflows ? rest : room, piece) ||
                !add_piece(pieces, loop, axis, piece))
                return false;
            rest = overflows ? index_floor_div(rest, piece) : size_of(1);
            room = overflows ? size_of(1) : index_floor_div(room, piece);
        }
    }
    while (size_hint(room) == 1 && axis + 1 < axes.count)
        room = axes.items[++axis];
    return size_hint(room) == 1;
}

bool single_fits(const Group *single, SizeList axes)
{
    LoopPieces pieces;
    return size_same(group_elements(single), size_list_product(axes)) &&
           loops_cut(single->now.body.sizes, axes, &pieces);
}

bool singles_fit(GroupSpan singles, SizeList axes, Size row_width)
{
    FOR_EACH (single, &singles) {
        SizeList own = axes;
        if (!(*single)->is_reduction &&
            size_same(size_mul(group_rows(*single), row_width), size_list_product(axes))) {
            while (own.count && size_hint(size_list_product(own)) > size_hint(group_rows(*single)))
                own.count--;
        }
        if (!single_fits(*single, own))
            return false;
    }
    return true;
}

bool index_along_axes(IndexScope *scope, Size index, SizeList loops, SizeList axes, Size *result)
{
    LoopPieces pieces;
    if (index_is_indirect(index) || loops.count > PIECE_LIMIT ||
        !size_same(size_list_product(loops), size_list_product(axes)) ||
        !loops_cut(loops, axes, &pieces))
        return false;
    Size values[PIECE_LIMIT] = {0}, sizes[PIECE_LIMIT];
    for (int start = 0, end = 0; start < pieces.count; start = end) {
        int axis = pieces.items[start].axis;
        for (; end < pieces.count && pieces.items[end].axis == axis; end++)
            sizes[end] = pieces.items[end].size;
        SizeList digits = index_unflatten(scope, index_variable(scope, axis),
                                          (SizeList){sizes + start, end - start});
        for (int i = start; i < end; i++) {
            Size *value = &values[pieces.items[i].loop];
            *value = size_add(size_mul(*value, sizes[i]), digits.items[i - start]);
        }
    }
    *result = index_simplify(index_substitute(index, (SizeList){values, loops.count}), axes);
    return true;
}

/* An access that is contiguous in an outer loop asks for a tile that ends with that loop. Gives the
 * weight of its vote, or 0. */
static double vote(const LoopBody *body, const BodyAccess *access, Size axes[2])
{
    SizeList sizes = body->sizes;
    int64_t strides[PIECE_LIMIT];
    index_stride_hints(access->index, sizes.count, strides);
    int end = 0;
    double weight = access->kind == ACCESS_STORE ? 2 : 1, elements = 1;
    bool moves_inside = false;
    for (int i = 0; i < sizes.count; i++) {
        int64_t stride = size_is_one(sizes.items[i]) ? 0 : strides[i];
        moves_inside |= end && stride;
        end = !end && stride == 1 ? i + 1 : end;
        weight *= stride ? (double)size_hint(sizes.items[i]) : 1;
        elements *= (double)size_hint(sizes.items[i]);
    }
    if (!moves_inside)
        return 0;
    axes[0] = size_list_product(size_list_slice(sizes, 0, end));
    axes[1] = size_list_product(size_list_slice(sizes, end, sizes.count));
    weight *= (1 + tile_is_good(axes[0])) * (1 + tile_is_good(axes[1]));
    return weight >= elements ? weight : 0;
}

SizeList tiling_choose(Scheduler *scheduler, GroupSpan singles)
{
    Size best[2] = {group_rows(singles.items[0])}, axes[2];
    double most = 0;
    int64_t voted = ++scheduler->stamp; /* a buffer has one vote */
    FOR_EACH (single, &singles) {
        const LoopBody *body = &(*single)->now.body;
        for (int i = 0; body->sizes.count <= PIECE_LIMIT && i < body->access_count; i++) {
            const BodyAccess *access = &body->accesses[i];
            if ((access->kind != ACCESS_LOAD && access->kind != ACCESS_STORE) ||
                buffer_facts(scheduler, access->buffer)->mark == voted)
                continue;
            double weight = vote(body, access, axes);
            if (weight > 0)
                buffer_facts(scheduler, access->buffer)->mark = voted;
            if (weight > most && singles_fit(singles, (SizeList){axes, 2}, size_of(1))) {
                most = weight;
                memcpy(best, axes, sizeof best);
            }
        }
    }
    return size_list_copy(scheduler->scope, best, most > 0 ? 2 : 1);
}

SizeList tiling_of(Scheduler *scheduler, Group *group)
{
    if (!group->now.tiling.count)
        group->now.tiling = tiling_choose(scheduler, group->members);
    return group->now.tiling;
}

static bool read_digit(const SizeExpr *atom, const SizeExpr *variable, IndexDigit *digit)
{
    digit->divisor = size_of(1);
    digit->has_modulus = atom->op == EXPR_MOD;
    if (digit->has_modulus) {
        digit->modulus = size_of_expr(atom->right);
        atom = atom->left;
    }
    if (atom->op != EXPR_FLOOR_DIV)
        return digit->has_modulus && atom == variable;
    digit->divisor = size_of_expr(atom->right);
    if (atom->left == variable)
        return true;
    /* (variable % whole) // divisor */
    if (digit->has_modulus || atom->left->op != EXPR_MOD || atom->left->left != variable)
        return false;
    Size whole = size_of_expr(atom->left->right);
    digit->has_modulus = true;
    digit->modulus = index_floor_div(whole, digit->divisor);
    return size_known_multiple(whole, digit->divisor);
}

int index_digits(Size index, Size variable, IndexDigit digits[DIGIT_LIMIT])
{
    if (!index.expr)
        return 0;
    Polynomial sum = polynomial_of(index.expr);
    for (int i = 0; i < sum.count; i++) {
        digits[i].coefficient = sum.terms[i].coefficient;
        if (sum.terms[i].degree != 1 ||
            !read_digit(sum.terms[i].atoms[0], variable.expr, &digits[i]))
            return 0;
    }
    return sum.is_too_large ? 0 : sum.count;
}
