"""irwhy's checks, made on a recording."""

from dataclasses import dataclass

from irscope.answers import Recording


@dataclass(frozen=True)
class Gates:
    max_recompiles: int | None = None
    max_breaks: int | None = None
    no_eager: bool = False
    require_fused: bool = False

    def __post_init__(self) -> None:
        if not self._trace_options() and not self.require_fused:
            raise TypeError("give max_recompiles, max_breaks, no_eager or require_fused")

    def _trace_options(self) -> list[str]:
        limits = {"--max-recompiles": self.max_recompiles, "--max-breaks": self.max_breaks}
        options = [f"{name}={limit}" for name, limit in limits.items() if limit is not None]
        return [*options, "--no-eager"] if self.no_eager else options

    def failure(self, record: Recording) -> str | None:
        """What to tell the user, if one of them fails."""
        if not record.has("dynamo_start"):
            return "No check can pass: torch.compile compiled nothing in this block."
        reply = record.ask(record.trace, *self._trace_options())
        if not record.has("dynamo_output_graph"):
            return f"No check can pass: torch.compile made no graph.\n\n{reply.answer}"
        parts = [reply.notes, reply.answer] if reply.status else []
        if self.require_fused:
            parts += _unfused(record)
        return "\n\n".join(filter(None, parts)) if parts else None


def _unfused(record: Recording) -> list[str]:
    if not record.has("inductor_output_code"):
        return ["--require-fused cannot pass: Inductor compiled nothing in this block."]
    reply = record.ask(record.decisions, "fusion", "--require-fused")
    return [reply.notes or "--require-fused fails.", reply.answer] if reply.status else []
