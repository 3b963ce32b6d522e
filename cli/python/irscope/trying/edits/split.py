"""Splits a function in two: an outer one that runs as plain Python, and kernels that compile."""

import ast
import re
import textwrap
from dataclasses import dataclass, field

from irscope.trying.edits import flow
from irscope.trying.edits.effects import (
    LOG_METHODS,
    OUTPUT_METHODS,
    Effect,
    Footprint,
    Scope,
    calls_in,
    mentions,
)
from irscope.trying.edits.spelling import UnsafeError
from irscope.trying.edits.steps import Sorter, Step, blocks_of, header_of, nodes
from irscope.trying.names import fresh_name


@dataclass
class Kernel:
    name: str
    parameters: list[str]
    body: str


@dataclass
class Stretch:
    """Tensor work that will be one graph, and what has been moved to either side of it."""

    before: list[Step] = field(default_factory=list)
    work: list[Step] = field(default_factory=list)
    after: list[Step] = field(default_factory=list)

    @property
    def steps(self) -> list[Step]:
        return self.before + self.work + self.after


class Splitter:
    def __init__(self, scope: Scope, receiver: str | None, torch: str | None) -> None:
        """`receiver` is a method's self. Given `torch`, drawn numbers go in as tensors."""
        self.scope, self.sorter = scope, Sorter(scope)
        self.receiver, self.torch = receiver, torch
        self.kernels: list[Kernel] = []
        self.drawn: set[str] = set()
        self.flags: list[str] = []  # drawn conditions that go in as tensors
        self.widens_timer = False
        calls = calls_in(scope.function)
        self.has_one_timer = [scope.effect(call) for call in calls].count(Effect.CLOCK) <= 2

    # Moving.

    def _commute(self, outside: Step, others: list[Step]) -> bool:
        if not others:
            return True
        ours, theirs = self.scope.footprint(outside.node), self.scope.footprint(*nodes(others))
        written, rebound = set(flow.writes(outside.node)), set(flow.writes(*nodes(others)))
        return not (
            flow.jumps(outside.node, *nodes(others))
            or any(isinstance(node, ast.Raise) for node in ast.walk(outside.node))
            or (_may_raise(nodes(others)) and not _only_tells(ours))
            or written & {*flow.reads(*nodes(others)), *rebound}
            or rebound & set(flow.reads(outside.node))
            or ours.conflicts(theirs)
            or ours.writes_tensors
            or (theirs.writes_tensors and self.sorter.sees_writes(outside.node))
            or (Effect.CLOCK in ours.effects and not self.has_one_timer)
        )

    def _is_clock(self, step: Step) -> bool:
        return Effect.CLOCK in self.scope.footprint(step.node).effects

    def _take_outside(self, stretch: Stretch, step: Step, is_last: bool) -> None:
        is_stop = self._is_clock(step) and any(map(self._is_clock, stretch.steps))
        may_rise = not is_last and not (is_stop and stretch.work)
        if not stretch.work or (may_rise and self._commute(step, stretch.work + stretch.after)):
            self.widens_timer |= self._is_clock(step) and self._has_work(stretch.work)
            stretch.before.append(step)
        else:
            stretch.after.append(step)

    def _take_work(self, stretch: Stretch, step: Step) -> bool:
        """Puts it ahead of the outside steps that wait, which keep the values that they saw."""
        waiting = nodes(stretch.after)
        rebound = set(flow.writes(step.node)) & self.scope.locals - set(flow.writes(*waiting))
        stale = [name for name in flow.reads(*waiting) if name in rebound]
        kept = {name: self.sorter.new_name(f"earlier_{name}") for name in stale}
        self.scope.tensors |= {kept[name] for name in kept if name in self.scope.tensors}
        after = [_renamed(each, kept) for each in stretch.after]
        if not all(self._commute(each, [step]) for each in after):
            return False
        self.widens_timer |= any(map(self._is_clock, after)) and self._has_work([step])
        stretch.work += [*(Step(f"{new} = {old}\n") for old, new in kept.items()), step]
        stretch.after = after
        return True

    def _has_work(self, steps: list[Step]) -> bool:
        return any(map(self.sorter.has_work, nodes(steps)))

    def _arrange(self, steps: list[Step]) -> list[Stretch]:
        stretches = [Stretch()]
        for place, step in enumerate(steps):
            stretch = stretches[-1]
            if step.is_outside:
                self._take_outside(stretch, step, not self._has_work(steps[place + 1 :]))
                continue
            value = step.node.value if isinstance(step.node, ast.Return) else None
            if stretch.after and not self._has_work([step]) and flow.jumps(step.node):
                stretch.after.append(step)
            elif stretch.after and value:
                name = self.sorter.new_name("result")
                named = Step(re.sub(r"(?m)^return\b ?", f"{name} = ", step.code, count=1))
                if flow.writes(named.node) == [name] and self._take_work(stretch, named):
                    stretch.after.append(Step(f"return {name}\n", True))
                else:
                    stretches.append(Stretch(work=[step]))
            elif not self._take_work(stretch, step):
                if self._has_work([step]):
                    stretches.append(Stretch(work=[step]))
                else:
                    stretch.after.append(step)
        return stretches

    # Compound statements.

    def _steps(self, codes: list[str]) -> list[Step]:
        steps: list[Step] = []
        for step in self.sorter.steps(codes):
            if not step.is_outside and self.sorter.is_mixed(step.node):
                steps += self._collect(step) or [Nest(step.code, True)]
            else:
                steps.append(step)
        return steps

    def _collect(self, step: Step) -> list[Step] | None:
        """Has it gather values in a list, over which the outside steps run afterwards."""
        node, lists, replays = step.node, list[Step](), list[Step]()
        is_torch = all(
            self.scope.name(getattr(each, "func", each)).startswith("torch.")
            for each in header_of(node)
        )
        if (
            isinstance(node, ast.Try)
            or (isinstance(node, ast.With) and not is_torch)
            or self.sorter.must_be_entered_outside(node)
            or any(self.scope.effect(call) == Effect.CLOCK for call in calls_in(node))
        ):
            return None

        def gather(codes: list[str]) -> list[str]:
            steps = self._steps(codes)
            places = [place for place, each in enumerate(steps) if each.is_outside]
            if not places:
                return codes
            stretch = Stretch(work=steps[: places[0]])
            for each in steps[places[0] : places[-1] + 1]:
                if each.is_outside:
                    stretch.after.append(each)
                elif isinstance(each, Nest) or not self._take_work(stretch, each):
                    raise UnsafeError
            if any(isinstance(each, Nest) for each in steps):
                raise UnsafeError
            bound = {*flow.writes(node, *nodes(stretch.work))} & self.scope.locals
            needed = ", ".join(n for n in flow.inputs(*nodes(stretch.after)) if n in bound)
            name = self.sorter.new_name("records")
            lists.append(Step(f"{name} = []\n"))
            body = textwrap.indent(_text(stretch.after), step.source.indent(blocks_of(node)[0][0]))
            replays.append(Step(f"for {needed or '_'} in {name}:\n{body}", True))
            record = f"({needed})" if "," in needed else needed or "None"
            rest = [*stretch.work, Step(f"{name}.append({record})\n"), *steps[places[-1] + 1 :]]
            return [each.code for each in rest]

        try:
            gathering = Step(step.with_blocks(gather))
        except UnsafeError:
            return None
        if not replays or not all(self._may_replay(each, gathering) for each in replays):
            return None
        return [*lists, gathering, *(self._with_own_names(each, step) for each in replays)]

    def _may_replay(self, replay: Step, gathering: Step) -> bool:
        assert isinstance(replay.node, ast.For)
        body = replay.node.body
        ours, theirs = self.scope.footprint(*body), self.scope.footprint(gathering.node)
        return not (
            flow.jumps(*body, gathering.node)
            or any(isinstance(node, ast.Raise) for node in ast.walk(replay.node))
            or set(flow.writes(*body)) & set(flow.reads(gathering.node))
            or set(flow.writes(*body)) & set(flow.writes(gathering.node))
            or ours.conflicts(theirs)
            or ours.writes_tensors
            or (theirs.writes_tensors and any(map(self.sorter.sees_writes, body)))
        )

    def _with_own_names(self, replay: Step, original: Step) -> Step:
        """Its loop must not rebind a name that the function uses elsewhere."""
        assert isinstance(replay.node, ast.For)

        def uses(node: ast.AST, name: str) -> int:
            return sum(getattr(each, "id", None) == name for each in ast.walk(node))

        shared = [
            name
            for name in flow.writes(replay.node.target)
            if uses(self.scope.function, name) > uses(original.node, name)
        ]
        names = {name: self.sorter.new_name(f"each_{name}") for name in shared}
        self.scope.tensors |= {names[name] for name in names if name in self.scope.tensors}
        return _renamed(replay, names)

    # Writing.

    def block(self, codes: list[str], bound: set[str], live: set[str]) -> list[str]:
        """The outer function's statements. `bound` holds before them, and `live` after."""
        stretches, lines = self._arrange(self._steps(codes)), []
        groups = [
            group
            for each in stretches
            for group in (*([s] for s in each.before), each.work, *([s] for s in each.after))
            if group
        ]
        for place, group in enumerate(groups):
            later = [step.node for each in groups[place + 1 :] for step in each]
            needed = {*flow.inputs(*later), *(live - set(flow.always_writes(*later)))}
            if isinstance(group[0], Nest):
                lines.append(self._enter(group[0], bound, needed))
            elif any(group is each.work for each in stretches) and self._has_work(group):
                lines += self._call_kernel(group, bound, needed)
            else:
                lines += [step.code for step in group]
                self._note_drawn(group)
            bound = bound | set(flow.always_writes(*nodes(group)))
        return lines

    def _enter(self, step: Step, bound: set[str], live: set[str]) -> str:
        node = step.node
        targets = [node.target] if isinstance(node, ast.For) else getattr(node, "items", [])
        if isinstance(node, flow.Loop):
            live = live | set(flow.inputs(node))
        elif isinstance(node, ast.Try):
            live = live | set(flow.reads(*(s for block in blocks_of(node)[1:] for s in block)))
            if node.handlers and set(flow.writes(*node.body)) & live & bound:
                raise UnsafeError("a handler may need what the work had bound when it raised")
        inner = bound | set(flow.writes(*targets))
        return step.with_blocks(lambda codes: self.block(codes, inner, live))

    def _call_kernel(self, steps: list[Step], bound: set[str], live: set[str]) -> list[str]:
        block = nodes(steps)
        jumps = flow.jumps(*block)
        is_tail = flow.always_leaves(block) and all(isinstance(j, ast.Return) for j in jumps)
        if jumps and not is_tail:
            last = next(place for place, node in enumerate(block) if flow.jumps(node))
            if self._has_work(steps[last:]) or not last:
                raise UnsafeError("the tensor work may return early, past what must follow it")
            needed = live | set(flow.inputs(*block[last:]))
            return self._call_kernel(steps[:last], bound, needed) + [s.code for s in steps[last:]]
        written = [name for name in flow.writes(*block) if name in self.scope.locals]
        results = [] if is_tail else [name for name in written if name in live]
        unsure = [name for name in results if name not in flow.always_writes(*block)]
        needed = {*flow.inputs(*block), *unsure} & self.scope.locals - {self.receiver}
        if missing := needed - bound:
            raise UnsafeError(f"`{min(missing)}` may have no value where the function would split")
        order = [*flow.parameters(self.scope.function), *flow.reads(*block), *unsure]
        parameters = [name for name in dict.fromkeys(order) if name in needed]
        body, returned = _text(steps), ", ".join(results)
        targets = map(ast.unparse, getattr(block[-1], "targets", []))
        if [each.strip("()") for each in targets] == [returned]:
            last_code = (
                steps[-1]
                .source.spliced(
                    [steps[-1].source.replace(block[-1], f"return {_value_code(steps[-1])}")]
                )
                .text
            )
            body = _text([*steps[:-1], Step(last_code)])
        elif results:
            body += f"return {returned}\n"
        kernel = Kernel(self._kernel_name(), parameters, body)
        self.kernels.append(kernel)
        arguments = ", ".join(self._argument(name, block) for name in parameters)
        call = f"{f'{self.receiver}.' * bool(self.receiver)}{kernel.name}({arguments})\n"
        return [f"return {call}" if is_tail else f"{returned} = {call}" if results else call]

    def _kernel_name(self) -> str:
        name = self.scope.function.name.strip("_")
        number = f"_{len(self.kernels) + 1}" * bool(self.kernels)
        return fresh_name(self.scope.source, f"_{name}_compiled{number}")

    # Numbers that differ at each call, and would be compiled in.

    def _note_drawn(self, steps: list[Step]) -> None:
        for node in nodes(steps):
            if isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name):
                effects = self.scope.footprint(node).effects
                is_new = effects & {Effect.RANDOM, Effect.CLOCK} or self.sorter.is_pinned(
                    node.value
                )
                if is_new or mentions(node.value) & self.drawn:
                    self.drawn.add(node.targets[0].id)

    def _argument(self, name: str, block: list[ast.stmt]) -> str:
        parents = {c: n for s in block for n in ast.walk(s) for c in ast.iter_child_nodes(n)}

        def meets_tensor(node: ast.AST) -> bool:
            parent = parents[node]
            return (
                isinstance(parent, ast.BinOp)
                and isinstance(parent.op, ast.Add | ast.Sub | ast.Mult | ast.Div)
                and (self.scope.is_tensor(parent) or meets_tensor(parent))
            )

        uses = [node for node in parents if getattr(node, "id", None) == name]
        if self.torch and name in self.drawn - self.scope.tensors and all(map(meets_tensor, uses)):
            return f"{self.torch}.tensor({name}, dtype={self.torch}.float64)"
        tests = [getattr(parents[each], "test", None) is each for each in uses]
        if self.torch and name in self.drawn and name.startswith("is_") and tests == [True]:
            self.flags.append(name)
            return f"{self.torch}.tensor({name})"
        return name


class Nest(Step):
    """A compound statement that stays outside, with kernels of its own in its blocks."""


def _may_raise(block: list[ast.stmt]) -> bool:
    return any(isinstance(node, ast.Raise | ast.Assert) for node in flow.walk_scope(*block))


def _only_tells(footprint: Footprint) -> bool:
    """A print, a log call or a timer. It leaves nothing behind for a caller that goes on."""
    is_known = bool(footprint.effects & {Effect.OUTPUT, Effect.CLOCK})
    return is_known and not footprint.uses & (
        OUTPUT_METHODS - LOG_METHODS | {"open", "save", "dump"}
    )


def _text(steps: list[Step]) -> str:
    return "".join(step.code for step in steps).lstrip("\n")


def _value_code(step: Step) -> str:
    """With any parentheses around it."""
    return step.source.code(step.node).split("=", 1)[1].lstrip()


def _renamed(step: Step, names: dict[str, str]) -> Step:
    found = [node for node in ast.walk(step.node) if isinstance(node, ast.Name)]
    return step.replaced({node: names[node.id] for node in found if node.id in names})
