/* A graph's nodes and users, as FX names and counts them. */
#include "analysis/inductor/index/values.h"

const char *fx_node_name(const Graph *graph, NodeId node)
{
    if (graph_node(graph, node)->fx_name)
        return graph_node(graph, node)->fx_name;
    const char *name =
        node_output_count(graph, node) ? value_name(graph, node_output(graph, node, 0)) : NULL;
    /* A write to a list has no result, so the reader gives its name to that list. */
    const char *list = !name && node_input_count(graph, node)
                           ? value_name(graph, node_input(graph, node, 0))
                           : NULL;
    if (list && strncmp(list, "_foreach", strlen("_foreach")) == 0)
        return list;
    return name ? name : operator_short_name(graph_node(graph, node)->op);
}

bool fx_is_getitem(const Graph *graph, ValueId value)
{
    NodeId node = value_node(graph, value);
    if (node == block_head(graph, node_block(graph, node)))
        return false;
    return node_output_count(graph, node) > 1 || node_kind(graph, node) == PRIM_LIST_UNPACK ||
           strcmp(node_op_name(graph, node), "aten::__getitem__") == 0;
}

typedef struct {
    int64_t order;
    NodeId node;
} User;

typedef VEC(User) UserList;

static void collect_users(const Graph *graph, ValueId value, int depth, UserList *users)
{
    FOR_EACH_USE (use, graph, value) {
        NodeId user = use_user(graph, use);
        OpKind kind = node_kind(graph, user);
        if ((kind == PRIM_LIST_CONSTRUCT || kind == PRIM_TUPLE_CONSTRUCT) && depth < NESTING_LIMIT)
            collect_users(graph, node_output(graph, user, 0), depth + 1, users);
        else
            vec_push(users, (User){graph_node(graph, user)->order, user});
    }
}

static int compare_users(const void *first, const void *second)
{
    const User *a = first, *b = second;
    return a->order == b->order ? a->node - b->node : a->order < b->order ? -1 : 1;
}

void fx_value_users(const Graph *graph, ValueId value, IdList *users)
{
    UserList found = {0};
    collect_users(graph, value, 0, &found);
    vec_sort(&found, compare_users);
    FOR_EACH (user, &found) {
        if (user == found.items || user->node != user[-1].node)
            vec_push(users, user->node);
    }
    vec_free(&found);
}

int fx_value_user_count(const Graph *graph, ValueId value)
{
    IdList users = {0};
    fx_value_users(graph, value, &users);
    int count = users.count;
    vec_free(&users);
    return count;
}

int fx_node_user_count(const Graph *graph, NodeId node)
{
    if (node_output_count(graph, node) == 1) {
        NodeId user = value_only_user(graph, node_output(graph, node, 0));
        if (!user || node_kind(graph, user) != PRIM_LIST_UNPACK)
            return fx_value_user_count(graph, node_output(graph, node, 0));
        node = user;
    }
    int count = 0;
    FOR_EACH_OUTPUT (output, graph, node)
        count += value_use_count(graph, output) > 0;
    return count;
}
