"""Whether code may run although its result is not wanted, as both sides of torch.where do.

The text is read first, which saves a run. The captured graph decides, as it sees through calls.
"""

import ast
import re
from collections.abc import Iterator

from irscope.trying.edits import flow
from irscope.trying.edits.conditions import callee
from irscope.trying.edits.spelling import UnsafeError
from irscope.trying.graphs import Graph, Node, Sight, ancestry
from irscope.trying.names import full_name
from irscope.trying.source import Source


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


# A gradient of zero stays zero through these, even where their input is not finite.
LINEAR = _names("""
    add sub subtract neg negative pos sum mean cumsum clone contiguous detach to type type_as float
    double half bfloat16 long int bool view view_as reshape reshape_as flatten unflatten squeeze
    unsqueeze expand expand_as permute transpose t swapaxes movedim repeat tile flip roll cat concat
    stack chunk split unbind narrow getitem getattr size dim numel pad tril triu diag diagonal where
    masked_fill nan_to_num clamp clamp_min clamp_max clip relu tensor as_tensor scalar_tensor zeros
    ones full eye arange linspace zeros_like ones_like full_like new_zeros new_ones new_full
    new_tensor eq ne lt le gt ge and_ or_ xor invert not_ logical_and logical_or logical_not any all
    isnan isinf isfinite isclose count_nonzero argmax argmin argsort sign floor ceil round trunc
    masked_select _set_grad_enabled _check
""")
# Their derivatives are finite where their input is.
SMOOTH = _names("""
    mul multiply matmul mm bmm mv dot outer addmm baddbmm addcmul einsum linear bilinear conv1d
    conv2d conv3d conv_transpose1d conv_transpose2d abs square sin cos tanh atan sigmoid erf gelu
    silu mish elu selu celu prelu leaky_relu relu6 hardtanh hardswish hardsigmoid softplus softsign
    logsigmoid log_sigmoid glu lerp softmax log_softmax logsumexp layer_norm group_norm rms_norm
    normalize norm linalg_norm linalg_vector_norm var max min amax amin maximum minimum fmax fmin
    sort topk median quantile avg_pool1d avg_pool2d max_pool1d max_pool2d adaptive_avg_pool1d
    adaptive_avg_pool2d interpolate pixel_shuffle mse_loss l1_loss smooth_l1_loss huber_loss
    cosine_similarity binary_cross_entropy_with_logits scaled_dot_product_attention gru_cell
    lstm_cell multi_head_attention_forward trace diff nanmean nansum
""")
# They never fail, but their derivatives may be infinite.
STEEP = _names("""
    truediv div divide true_divide reciprocal sqrt rsqrt log log2 log10 log1p exp exp2 expm1 pow tan
    asin acos atanh atan2 sinh cosh std prod cumprod logit floordiv floor_divide mod remainder fmod
""")
WHOLE_DIVISIONS = _names("floordiv floor_divide mod remainder fmod div")
NEED_ELEMENTS = _names("max min amax amin argmax argmin topk median")
RANDOM = _names("""
    rand randn randint randperm rand_like randn_like randint_like bernoulli multinomial normal
    dropout dropout1d dropout2d gumbel_softmax poisson sample rsample
""")
MAY_FAIL = _names("""
    gather index_select take embedding scatter one_hot cross_entropy nll_loss inv inverse cholesky
    solve
""")
CHANGERS = _names("print append extend insert pop update setdefault clear write warn next setattr")
IN_PLACE = _names("iadd isub imul itruediv setitem")


def refuse_effects(source: Source, *nodes: ast.AST) -> None:
    """What neither torch.where nor torch.cond can hold."""
    for node in (each for root in nodes for each in ast.walk(root)):
        name = callee(node)
        is_pause = isinstance(node, ast.Yield | ast.YieldFrom | ast.Await)
        if is_pause or isinstance(node, ast.NamedExpr | ast.Raise | ast.Assert):
            raise UnsafeError("a side of the branch does more than compute values")
        is_stored = isinstance(getattr(node, "ctx", None), ast.Store | ast.Del)
        if is_stored and isinstance(node, ast.Attribute | ast.Subscript):
            raise UnsafeError(f"a side of the branch writes to {source.code(node)}")
        if isinstance(node, ast.Call):
            is_python_random = "random" in full_name(source, node.func).split(".")[:-1]
            is_for_effect = isinstance(source.parents[node], ast.Expr)
            if name in CHANGERS or is_for_effect or name.endswith("_") or is_python_random:
                raise UnsafeError(f"a side of the branch calls {name}(), which has an effect")


def refuse_speculation(source: Source, *nodes: ast.AST) -> None:
    refuse_effects(source, *nodes)
    if any((tried := source.enclosing(node, ast.Try)) and tried.handlers for node in nodes):
        raise UnsafeError("an error on the side that is not taken would reach the handler")
    for node in flow.walk_scope(*nodes):
        name = callee(node)
        is_switched = name.startswith("dropout") and "self." in ast.unparse(node)
        if name in RANDOM and not is_switched:
            raise UnsafeError(f"{name}() would draw random numbers on the side that is not taken")
        if name in MAY_FAIL:
            raise UnsafeError(f"{name}() could fail on the side that is not taken")


def is_in_place(node: Node) -> bool:
    is_marked = node.name.endswith("_") and node.name not in LINEAR
    return is_marked or node.name in IN_PLACE or node.options.get("inplace") == "True"


def is_overwritten(node: Node) -> bool:
    """Whether it, or a view of it, is written in place."""
    users = (user for user in node.users if user.inputs[0] is node)
    return any(is_in_place(user) or (user.is_view and is_overwritten(user)) for user in users)


def _is_idle_dropout(node: Node) -> bool:
    return "False" in (node.options.get("training"), *node.operands[2:3]) or "0.0" in node.operands


def hazard(node: Node, inside: set[Node]) -> str | None:
    """Why it must not run on the side that is not taken."""
    name = node.name
    if is_in_place(node) and name.strip("_") in LINEAR | SMOOTH | IN_PLACE:
        target = node.inputs[0]
        is_own = target in inside and not target.is_view and target.name not in LINEAR - {"add"}
        return None if is_own else f"{name} would write in place"
    if name.startswith("sym_") or (
        name.startswith("_assert_scalar") and node.inputs[0].name in ("ge", "le")
    ):
        return None  # PyTorch's own record of a size that depends on data
    if name.startswith("dropout") and _is_idle_dropout(node):
        return None  # if it is turned on, its mask is still a fair draw
    if name in RANDOM or any(each.name.startswith("random_value") for each in node.inputs):
        return f"{name} would draw random numbers"
    if name not in LINEAR | SMOOTH | STEEP or "out" in node.options:
        return f"{name} is not known to be harmless"
    if name == "getitem" and any(each.dtype not in (None, "bool") for each in node.inputs[1:]):
        return "an index could be out of range"
    takes_one = name == "getitem" and re.match(r"\(?-?\d", str(node.operands[-1]))
    if any(each.is_unsized for each in node.inputs) and (name in NEED_ELEMENTS or takes_one):
        return f"{name} could find no elements"
    if name in WHOLE_DIVISIONS and not node.is_floating and isinstance(node.operands[-1], Node):
        return "an integer could be divided by zero"
    return None


def _is_steep(node: Node) -> bool:
    """What a torch.where has just chosen was guarded for this purpose."""
    if node.name not in STEEP or not node.requires_grad:
        return False
    last = node.operands[-1]
    if isinstance(last, Node):
        return not (last.name == "where" and "1.0" in last.operands[1:])
    return not last.removesuffix(".0").isdigit() if node.name == "pow" else "div" not in node.name


def _gradient_faults(sight: Sight, graph: Graph, inside: set[Node]) -> Iterator[str]:
    choices = [node for node in inside if node.name == "where" and node.requires_grad]
    sides = ancestry((side for each in choices for side in each.operands[1:]), inside.__contains__)
    tests = ancestry(each.operands[0] for each in choices)
    is_about_nan = any(node.name in ("isnan", "isinf", "isfinite") for node in tests)
    for node in graph.nodes:
        is_scaling = node.name in ("mul", "truediv") and len(node.inputs) == 1
        is_exposed = is_about_nan and node.name not in LINEAR and not is_scaling
        if node in sides and (_is_steep(node) or (is_exposed and node.requires_grad)):
            yield f"{node.name} could give a NaN gradient on the side that is not taken"
    yield from lost_none(sight, graph, inside)


def lost_none(sight: Sight, graph: Graph, inside: set[Node]) -> Iterator[str]:
    """A weight that only one side uses has no gradient when the other runs. It would get zeros."""
    optimiser = next(sight.run.events("steps-on-zeros"), None)
    if not optimiser or not sight.run.has_run_backward:
        return
    weights = {node for node in graph.nodes if node.is_weight and node.users}
    for choice in (node for node in inside if node.name == "where" and len(node.operands) == 3):
        weights -= ancestry(choice.operands[1:2]) & ancestry(choice.operands[2:])
    if any(inside.issuperset(weight.users) for weight in weights):
        yield f"{optimiser['name']} would also step the weights of the side that is not taken"


def speculation_faults(
    sight: Sight, graph: Graph, inside: list[Node], always_run: set[Node]
) -> Iterator[str]:
    if sight.has_effect:
        yield "both sides would run, and one changes Python's state"
    members = set(inside)
    for node in inside:
        is_masked = is_in_place(node) and node.inputs[-1].name == "where" and node.inputs[1:]
        if node not in always_run and not is_masked and (why := hazard(node, members)):
            yield f"{why} on the side that is not taken"
    if sight.run.has_run_backward:
        yield from _gradient_faults(sight, graph, members)
