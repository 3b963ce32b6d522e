#include "analysis/inductor/index/dependency.h"

#include "analysis/inductor/index/internal.h"

bool dependency_same_access(const Dependency *a, const Dependency *b)
{
    return size_same(a->index, b->index) && size_list_same(a->sizes, b->sizes);
}

bool dependency_same(const Dependency *a, const Dependency *b)
{
    return a->buffer == b->buffer && a->kind == b->kind && a->mode == b->mode &&
           a->mutating_buffer == b->mutating_buffer && a->is_fake == b->is_fake &&
           dependency_same_access(a, b);
}

bool dependencies_have(const DependencySet *set, const Dependency *dependency)
{
    FOR_EACH (each, set) {
        if (dependency_same(each, dependency))
            return true;
    }
    return false;
}

bool dependencies_add(DependencySet *set, Dependency dependency)
{
    bool is_new = !dependencies_have(set, &dependency);
    if (is_new)
        vec_push(set, dependency);
    return is_new;
}

static Dependency without_unused_loops(Dependency dependency)
{
    while (dependency.sizes.count && !index_uses(dependency.index, dependency.sizes.count - 1))
        dependency.sizes.count--;
    return dependency;
}

/* With its loops in `order`, or as they are if that is NULL, and then merged. */
static Dependency merged(IndexScope *scope, Dependency dependency, const int *order)
{
    int count = dependency.sizes.count;
    Size *variables = ARENA_NEW(&scope->sizes.arena, Size, 2 * count), *sizes = variables + count;
    for (int i = 0; i < count; i++) {
        variables[i] = index_variable(scope, order ? order[i] : i);
        sizes[i] = dependency.sizes.items[order ? order[i] : i];
    }
    MergedLoops loops = merge_loops(scope, (SizeList){variables, count}, (SizeList){sizes, count},
                                    (SizeList){&dependency.index, 1}, true, 0);
    for (int i = 0; i < count; i++)
        variables[order ? order[i] : i] = loops.old_variables.items[i];
    dependency.index = index_substitute(dependency.index, (SizeList){variables, count});
    dependency.sizes = loops.sizes;
    return dependency;
}

Dependency dependency_normalize(IndexScope *scope, const Dependency *dependency)
{
    return without_unused_loops(merged(scope, *dependency, NULL));
}

/* Its variables by their strides, with equals in their own order. */
static int *sort_by_stride(IndexScope *scope, const Dependency *dependency, bool falling)
{
    int count = dependency->sizes.count, *order = ARENA_NEW(&scope->sizes.arena, int, count);
    int64_t *strides = ARENA_NEW(&scope->sizes.arena, int64_t, count);
    index_stride_hints(dependency->index, count, strides);
    for (int i = 0; i < count; i++) {
        int at = i;
        for (; at && (falling ? strides[order[at - 1]] < strides[i]
                              : strides[order[at - 1]] > strides[i]);
             at--)
            order[at] = order[at - 1];
        order[at] = i;
    }
    return order;
}

Dependency dependency_normalize_by_stride(IndexScope *scope, const Dependency *dependency)
{
    if (dependency->kind != DEPENDENCY_MEMORY)
        return *dependency;
    Dependency result = merged(scope, *dependency, sort_by_stride(scope, dependency, true));
    result.mode = STORE_PLAIN;
    return result;
}

Dependency dependency_simplify(const Dependency *dependency)
{
    Dependency result = *dependency;
    result.index = index_simplify(result.index, result.sizes);
    return result;
}

ReadWrites body_read_writes(IndexScope *scope, const LoopBody *body, bool normalizes)
{
    ReadWrites result = {0};
    int count = 0;
    SizeList variables = index_variables_squeezed(scope, body->sizes, &count), sizes = body->sizes;
    if (count < sizes.count)
        sizes = body_new(scope, sizes, (SizeList){0}, NULL, 0).sizes;
    const BodyAccess *end = body->accesses + body->access_count;
    for (const BodyAccess *access = body->accesses; access < end; access++) {
        if (access->kind == ACCESS_SEARCH)
            continue;
        Dependency dependency = {DEPENDENCY_MEMORY, access->buffer,
                                 index_substitute(access->index, variables), sizes, access->mode};
        dependencies_add(access->kind == ACCESS_LOAD    ? &result.reads
                         : access->kind == ACCESS_STORE ? &result.writes
                                                        : &result.values,
                         normalizes ? dependency_normalize(scope, &dependency)
                                    : without_unused_loops(dependency));
    }
    for (const BodyAccess *access = body->accesses; access < end; access++) {
        if (access->kind == ACCESS_SEARCH)
            dependencies_add(&result.reads, (Dependency){DEPENDENCY_WHOLE, access->buffer});
    }
    return result;
}

void read_writes_merge(ReadWrites *into, const ReadWrites *other)
{
    FOR_EACH (write, &other->writes)
        dependencies_add(&into->writes, *write);
    FOR_EACH (read, &other->reads)
        dependencies_add(&into->reads, *read);
    FOR_EACH (value, &other->values)
        dependencies_add(&into->values, *value);
    int kept = 0;
    FOR_EACH (read, &into->reads) {
        if (!dependencies_have(&into->writes, read))
            into->reads.items[kept++] = *read;
    }
    into->reads.count = kept;
}

void read_writes_free(ReadWrites *read_writes)
{
    vec_free(&read_writes->reads);
    vec_free(&read_writes->writes);
    vec_free(&read_writes->values);
}

/* Fills in its strides, if each loop has one of its own. A size symbol in the index is taken for
 * one variable too many, as it is by Inductor. */
static bool has_telling_strides(const Dependency *dependency, int64_t *strides)
{
    int count = dependency->sizes.count;
    if (index_symbol_count(dependency->index) != count)
        return false;
    index_stride_hints(dependency->index, count, strides);
    for (int i = 0; i < count; i++) {
        Size size = dependency->sizes.items[i];
        if (!size.expr && size.value < 2)
            return false;
        for (int j = 0; j < i; j++) {
            if (strides[j] == strides[i])
                return false;
        }
    }
    return true;
}

bool dependency_order_to_match(const Dependency *dependency, const Dependency *other, int *order)
{
    int count = dependency->sizes.count;
    int64_t own[LAST_MARKED_POSITION], wanted[LAST_MARKED_POSITION];
    if (count != other->sizes.count || count > LAST_MARKED_POSITION ||
        !has_telling_strides(dependency, own) || !has_telling_strides(other, wanted))
        return false;
    for (int i = 0; i < count; i++) {
        for (order[i] = 0; own[order[i]] != wanted[i];) {
            if (++order[i] == count)
                return false;
        }
    }
    return true;
}

Size dependency_numel(const Dependency *dependency, Size buffer_numel)
{
    if (dependency->kind == DEPENDENCY_WHOLE || dependency_is_indirect(dependency))
        return buffer_numel;
    Size numel = size_of(1);
    for (int i = 0; i < dependency->sizes.count; i++) {
        if (index_uses(dependency->index, i))
            numel = size_mul(numel, dependency->sizes.items[i]);
    }
    return numel;
}

int64_t dependency_bytes(const Dependency *dependency, Size buffer_numel, Dtype dtype)
{
    if (dependency->kind == DEPENDENCY_WEAK)
        return 1;
    Size numel = size_of(size_hint(dependency_numel(dependency, buffer_numel)));
    return size_scale(numel, size_of((int64_t)dtype_size(dtype))).value;
}

bool dependency_is_contiguous(const Dependency *dependency)
{
    return dependency->kind == DEPENDENCY_MEMORY &&
           (!dependency->index.expr || index_as_variable(dependency->index) >= 0);
}

bool dependency_is_scalar(const Dependency *dependency)
{
    const SizeExpr *expr = dependency->index.expr;
    return dependency->kind == DEPENDENCY_MEMORY &&
           (!expr || (expr->op == EXPR_SYMBOL && !expr->marks));
}

bool dependency_is_indirect(const Dependency *dependency)
{
    return index_is_indirect(dependency->index);
}

bool dependency_is_injective(const Dependency *dependency)
{
    Size index = dependency->index;
    if (dependency->kind != DEPENDENCY_MEMORY || index_is_indirect(index))
        return false;
    if (!index_has_variables(index))
        return !dependency->sizes.count;
    IndexScope *scope = index_scope_of(index.expr);
    const int *order = sort_by_stride(scope, dependency, false);
    Size span = size_of(1), affine = index_offset(index);
    for (int i = 0; i < dependency->sizes.count; i++) {
        Size stride = index_stride(index, order[i]), size = dependency->sizes.items[order[i]];
        if (!size_known_lt(size_of(0), size) || !size_known_le(span, stride))
            return false;
        span = size_add(span, size_mul(size_sub(size, size_of(1)), stride));
        affine = size_add(affine, size_mul(stride, index_variable(scope, order[i])));
    }
    return size_same(affine, index);
}

bool dependency_ends_in_unit_stride(const Dependency *dependency)
{
    Polynomial sum = index_terms(dependency->index);
    for (const Monomial *term = sum.terms; dependency->sizes.count && term < sum.terms + sum.count;
         term++) {
        if (term->degree == 1 &&
            index_as_variable(size_of_expr(term->atoms[0])) == dependency->sizes.count - 1)
            return term->coefficient <= 1;
    }
    return true;
}

void dependency_print_access(const Dependency *dependency, Buffer *out)
{
    index_print(dependency->index, out);
    buffer_puts(out, ", {");
    for (int i = 0; i < dependency->sizes.count; i++) {
        buffer_printf(out, "%sd%d: ", i ? ", " : "", i);
        index_print(dependency->sizes.items[i], out);
    }
    buffer_putc(out, '}');
}
