"""Turns the sides of a branch into expressions, and joins them with torch.where or torch.cond."""

import ast
import itertools
import textwrap
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from irscope.trying.edits import flow
from irscope.trying.edits.conditions import Conditions, callee, is_either, is_tensor, split
from irscope.trying.edits.sharing import is_unshared
from irscope.trying.edits.spelling import UnsafeError, operand, parsed, rewritten, step_of
from irscope.trying.names import full_name, module_name, used_names
from irscope.trying.source import Source

# The code for each variable's new value, in terms of the old ones. A `return` binds "return", or
# for a tuple "return 0", "return 1" and so on.
Values = dict[str, str]
Block = Sequence[ast.stmt]
RETURN = "return"
GUARDED = {"log", "log2", "log10", "sqrt", "rsqrt", "reciprocal"}
MODULES = {"torch", "math", "numpy"}
SIGNS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/"}


def updated(statement: ast.AugAssign, old: str, value: str) -> str:
    if not (sign := SIGNS.get(type(statement.op))):
        raise UnsafeError("a variable is updated with an unusual operator")
    return f"{operand(old, f'a {sign} b')} {sign} {operand(value, f'a {sign} b')}"


@dataclass
class Sides:
    """Gathers in `lines` what must be computed before the values that it gives."""

    source: Source
    statement: ast.stmt
    live: list[str]
    is_lazy: bool = False  # with torch.cond
    guards_gradients: bool = False
    lines: list[str] = field(default_factory=list)
    taken: set[str] = field(default_factory=set)
    path: list[tuple[str, bool]] = field(default_factory=list)  # the tests that lead here
    can_hoist: bool = True

    @property
    def torch(self) -> str:
        return module_name(self.source)[0]

    @property
    def _bound(self) -> set[str]:
        return set(flow.bound_before(self.source, self.statement))

    def fresh(self, wanted: str) -> str:
        used = used_names(self.source.function_of(self.statement) or self.source.tree) | self.taken
        names = itertools.chain([wanted], (f"{wanted}_{n}" for n in itertools.count(2)))
        name = next(each for each in names if each not in used)
        self.taken.add(name)
        return name

    def hoist(self, name: str, code: str) -> str:
        if not self.can_hoist:
            raise UnsafeError("a test that Python decides is mixed with tests of data")
        self.lines.append(f"{name} = {code}")
        return name

    def finished(self, values: Values) -> list[str]:
        """All the statements. Results that were named only to be handed on are given directly."""
        is_return = all(name.split()[0] == RETURN for name in values)
        names, _, call = "".join(self.lines[-1:]).partition(" = ")
        if len(values) > 1 and names == ", ".join(values.values()):
            return [*self.lines[:-1], f"{RETURN if is_return else ', '.join(values) + ' ='} {call}"]
        if not (lines := _assignments(values)):
            raise UnsafeError("the branch computes nothing that is used")
        return self.lines + lines

    # Expressions.

    def spell(self, node: ast.expr, values: Values) -> str:
        def respell(part: ast.expr) -> str | None:
            if isinstance(part, ast.Name) and part.id in values:
                is_rebound = part.id in flow.writes(node) or any(
                    part.id in flow.parameters(each) if isinstance(each, ast.Lambda) else False
                    for each in ast.walk(node)
                )
                if is_rebound or not isinstance(part.ctx, ast.Load):
                    raise UnsafeError(f"{part.id} has two meanings in one expression")
            code = values.get(part.id) if isinstance(part, ast.Name) else None
            if part is not node and self.guards_gradients and self._needs_guard(part):
                code = self.spell(part, values)
                for test, is_true in self.path:
                    sides = f"{code}, 1.0" if is_true else f"1.0, {code}"
                    code = f"{self.torch}.where({test}, {sides})"
            return code

        return rewritten(self.source, node, respell)

    def _needs_guard(self, node: ast.expr) -> bool:
        """Zero times an infinite derivative is NaN, so the side that is not taken is given 1."""
        parent = self.source.parents[node]
        if isinstance(parent, ast.BinOp | ast.AugAssign) and isinstance(parent.op, ast.Div):
            is_steep = node is (parent.right if isinstance(parent, ast.BinOp) else parent.value)
        elif isinstance(parent, ast.Attribute):
            is_steep = parent.attr in GUARDED and full_name(self.source, node) not in MODULES
        else:
            is_steep = callee(parent) in GUARDED and node in getattr(parent, "args", ())
        kind = is_steep and is_tensor(self.source, node)
        return bool(kind) or (kind is None and isinstance(node, ast.Name))

    # Statements.

    def run(self, block: Block, values: Values) -> Values:
        values = dict(values)
        for place, statement in enumerate(block):
            rest = block[place + 1 :]
            if isinstance(statement, ast.Continue):
                break
            if isinstance(statement, ast.Return):
                return self._returned(statement, values)
            if isinstance(statement, ast.If):
                if flow.jumps(statement):
                    return self.branch(statement, values, rest)
                self.live, live = [*self.live, *flow.inputs(*rest)], self.live
                values, self.live = self.branch(statement, values), live
                new = {name: values[name] for name in flow.writes(statement) if name in values}
            else:
                new = dict(self._assigned(statement, values))
            for name, code in new.items():
                is_needed = name in flow.inputs(*rest) and not code.isidentifier()
                values[name] = self.hoist(self._name_for(name, block), code) if is_needed else code
        return values

    def _name_for(self, name: str, block: Block) -> str:
        """Its own, if nothing else in the function has it."""
        inside = {node for statement in block for node in ast.walk(statement)}
        nodes = ast.walk(self.source.function_of(self.statement) or self.source.tree)
        others = (node for node in nodes if node not in inside)
        if name in self.taken or any(
            name in (getattr(node, "id", None), getattr(node, "arg", None)) for node in others
        ):
            return self.fresh(f"new_{name}")
        self.taken.add(name)
        return name

    def _returned(self, statement: ast.Return, values: Values) -> Values:
        if not statement.value:
            raise UnsafeError("a side of the branch returns nothing")
        if isinstance(statement.value, ast.Tuple):
            items = enumerate(statement.value.elts)
            return {f"{RETURN} {place}": self.spell(item, values) for place, item in items}
        return {RETURN: self.spell(statement.value, values)}

    def _assigned(self, statement: ast.stmt, values: Values) -> Iterator[tuple[str, str]]:
        targets = getattr(statement, "targets", [getattr(statement, "target", None)])
        target, value = targets[0], getattr(statement, "value", None)
        if isinstance(statement, ast.Pass):
            return
        if len(targets) > 1 or not value or not isinstance(target, ast.Name | ast.Tuple):
            raise UnsafeError("a side of the branch does more than assign to variables")
        if isinstance(target, ast.Name):
            code = self.spell(value, values)
            if isinstance(statement, ast.AugAssign):
                if not is_unshared(self.source, statement, target.id):
                    raise UnsafeError(f"{target.id} is changed in place, and others may share it")
                code = updated(statement, values.get(target.id, target.id), code)
            yield target.id, f"({code})" if "\n" in code and code[-1] != ")" else code
            return
        names = [each.id for each in target.elts if isinstance(each, ast.Name)]
        if len(names) < len(target.elts):
            raise UnsafeError("a side of the branch does more than assign to variables")
        if isinstance(value, ast.Tuple) and len(value.elts) == len(names):
            yield from zip(names, [self.spell(each, values) for each in value.elts], strict=True)
        else:
            parts = [self.fresh(f"new_{name}") for name in names]
            self.hoist(
                f"({parts[0]},)" if len(parts) == 1 else ", ".join(parts), self.spell(value, values)
            )
            yield from zip(names, parts, strict=True)

    # Branches.

    def branch(
        self, statement: ast.If, values: Values, rest: Block = (), test: ast.expr | None = None
    ) -> Values:
        def side(block: Block) -> Callable[[], Values]:
            whole = block if flow.always_leaves(block) else [*block, *rest]
            return lambda: self.run(whole, values)

        count = len(set(flow.writes(statement, *rest)) & set(self.live))
        returned = [getattr(each, "value", None) for each in flow.jumps(statement)]
        if any(returned):
            count = max(len(getattr(each, "elts", [each])) for each in returned)
        sides = side(statement.body), side(statement.orelse)
        return self.choose(test or statement.test, values, sides, [statement, *rest], count > 1)

    def choose(
        self,
        test: ast.expr,
        values: Values,
        sides: tuple[Callable[[], Values], Callable[[], Values]],
        code: Sequence[ast.AST],
        has_several: bool = False,
    ) -> Values:
        conditions = Conditions(self.source, lambda part: values.get(getattr(part, "id", "")))
        static, dynamic = split(self.source, test)
        is_or, could_hoist = is_either(test), self.can_hoist
        if code and code[0] is not self.statement and not is_tensor(self.source, test):
            static, dynamic = [test], []
        self.can_hoist &= not static
        if not dynamic:
            python = conditions.python(static, is_or)
            joined = self.join(sides[0](), sides[1](), lambda a, b: _either(python, a, b))
        else:
            tensor = conditions.joined(dynamic, is_or)
            joined = (
                self._cond(tensor, sides)
                if self.is_lazy
                else self._where(tensor, sides, code, has_several)
            )
            if static:
                python, settled = conditions.python(static, is_or), sides[not is_or]()
                pair = (settled, joined) if is_or else (joined, settled)
                joined = self.join(*pair, lambda a, b: _either(python, a, b))
        self.can_hoist = could_hoist
        return joined

    def join(self, first: Values, second: Values, choice: Callable[[str, str], str]) -> Values:
        joined = {}
        for name in first | second:
            if name.startswith(RETURN + " ") or name == RETURN:
                if name not in first or name not in second:
                    raise UnsafeError("the sides of the branch do not return alike")
            elif name not in self.live:
                continue
            elif name not in first.keys() & second.keys() | self._bound:
                raise UnsafeError(f"only one side of the branch gives {name} a value")
            a, b = first.get(name, name), second.get(name, name)
            if a != b and not (_may_be_chosen(a) and _may_be_chosen(b)):
                raise UnsafeError("a side of the branch gives what is neither tensor nor number")
            joined[name] = a if a == b else choice(a, b)
        return joined

    def _where(
        self,
        test: str,
        sides: Sequence[Callable[[], Values]],
        code: Sequence[ast.AST],
        has_several: bool,
    ) -> Values:
        parts = (node for node in flow.walk_scope(*code) if isinstance(node, ast.expr))
        is_reused = has_several or (self.guards_gradients and any(map(self._needs_guard, parts)))
        if is_reused and self.can_hoist and not test.isidentifier():
            test = self.hoist(self.fresh("condition"), test)
        elif is_reused and any("rand" in callee(node) for node in ast.walk(parsed(test))):
            raise UnsafeError("its test draws a random number, and would be made twice")
        results = []
        for side, is_true in zip(sides, (True, False), strict=True):
            self.path.append((test, is_true))
            results.append(side())
            self.path.pop()
        return self.join(
            results[0], results[1], lambda a, b: f"{self.torch}.where({test}, {a}, {b})"
        )

    def _cond(self, test: str, sides: Sequence[Callable[[], Values]]) -> Values:
        outer, could_hoist, bodies, results = self.lines, self.can_hoist, [], []
        for side in sides:
            self.lines, self.can_hoist = [], True
            results.append(side())
            bodies.append(self.lines)
        self.lines, self.can_hoist = outer, could_hoist
        joined = self.join(results[0], results[1], lambda *_: "")
        names = [name for name, code in joined.items() if not code or any(bodies)]
        functions = [
            self._function(title, body, [result.get(name, name) for name in names])
            for title, body, result in zip(("if_true", "if_false"), bodies, results, strict=True)
        ]
        call = f"{self.torch}.cond({test}, {', '.join(functions)})"
        if len(names) == 1:
            return joined | {names[0]: call}
        parts = [self.fresh("result" if " " in name else f"new_{name}") for name in names]
        self.hoist(", ".join(parts), call)
        return joined | dict(zip(names, parts, strict=True))

    def _function(self, title: str, body: list[str], results: list[str]) -> str:
        made = flow.writes(*ast.parse("\n".join(body)).body)
        if not results or any(is_literal(code) for code in results):
            raise UnsafeError("torch.cond takes sides that give tensors")
        # A side may not give back a tensor from outside it.
        is_old = (
            isinstance(parsed(code), ast.Name | ast.Attribute | ast.Subscript) for code in results
        )
        result = ", ".join(
            f"{code}.clone()" if old and code not in made else code
            for code, old in zip(results, is_old, strict=True)
        )
        if not body:
            return f"lambda: {f'({result})' if results[1:] else result}"
        name = self.fresh(title)
        text = "\n".join([*body, f"return {result}"])
        self.lines.append(
            f"def {name}():\n{textwrap.indent(text, step_of(self.source, self.statement))}\n"
        )
        return name


def is_literal(code: str) -> bool:
    return not any(isinstance(node, ast.Name) for node in ast.walk(parsed(code)))


def _may_be_chosen(code: str) -> bool:
    node = parsed(code)
    if isinstance(node, ast.Constant):
        return isinstance(node.value, int | float)
    return not isinstance(node, ast.Tuple | ast.List | ast.Dict | ast.JoinedStr | ast.Starred)


def _either(test: str, first: str, second: str) -> str:
    is_loose = isinstance(parsed(first), ast.IfExp)
    return f"{f'({first})' if is_loose else first} if {test} else {second}"


def _assignments(values: Values) -> list[str]:
    """Statements that give all the variables their new values, or return them."""
    values = {name: code for name, code in values.items() if name != code}
    if any(name.split()[0] == RETURN for name in values):
        return [f"return {', '.join(values.values())}{',' * (list(values) == [f'{RETURN} 0'])}"]
    lines: list[str] = []
    while values:
        needed = {
            name: flow.reads(*(parsed(c) for n, c in values.items() if n != name))
            for name in values
        }
        name = next((name for name in values if name not in needed[name]), None)
        if not name:
            return [*lines, f"{', '.join(values)} = {', '.join(values.values())}"]
        lines.append(f"{name} = {values.pop(name)}")
    return lines
