"""Runs full-size architectures through the backend for torch.compile, against eager mode.

    python tests/backend/architectures.py [--steps N] [--option KEY=VALUE] [PATTERN...]

A pattern is such as `infer/albert`, `train/*`, `autocast/*` or `generate/*`. It needs PyTorch,
transformers, timm and torchvision, and is no part of `make test`. Weights are random, except that
`generate` downloads its models.
"""

import argparse
import ast
import copy
import fnmatch
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import timm
import torch
import torchvision
import transformers
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves

import irscope

TEXT = ("albert", "distilbert", "mobilebert", "convbert", "mpnet", "bart", "gpt_neo")
TIMM = (
    *("efficientnet_b0", "ghostnet_100", "gmlp_ti16_224", "levit_128s", "poolformer_s12"),
    *("pvt_v2_b0", "xcit_nano_12_p16_224"),
)
VISION = ("alexnet", "mnasnet0_5", "s3d", "squeezenet1_1", "swin_t", "vgg11")
TRAINED = ("distilbert", "mnasnet0_5", "pvt_v2_b0", "squeezenet1_1", "xcit_nano_12_p16_224")
PRETRAINED = ("distilbert/distilgpt2", "HuggingFaceTB/SmolLM2-135M-Instruct")
BASE: dict[str, dict[str, object]] = {  # where a configuration's default is a larger variant
    "albert": {"hidden_size": 768, "num_attention_heads": 12, "intermediate_size": 3072},
    "bart": {
        "d_model": 768,
        **{f"{side}_layers": 6 for side in ("encoder", "decoder")},
        **{f"{side}_attention_heads": 12 for side in ("encoder", "decoder")},
        **{f"{side}_ffn_dim": 3072 for side in ("encoder", "decoder")},
    },
    "gpt_neo": {
        "hidden_size": 768,
        "num_layers": 12,
        "num_heads": 12,
        "attention_types": [[["global", "local"], 6]],
    },
}
# Of an output's largest element, or of the first loss.
TOLERANCES = {"infer": 1e-3, "train": 0.01, "autocast": 0.1}

Compile = Callable[[Any], Any]
Outcome = tuple[bool, str]


def build(name: str, has_head: bool) -> Any:
    if name in TEXT:
        config = transformers.AutoConfig.for_model(name, **BASE.get(name, {}))
        kind = transformers.AutoModelForSequenceClassification
        net = (kind if has_head else transformers.AutoModel).from_config(config)
    else:
        net = timm.create_model(name) if name in TIMM else torchvision.models.get_model(name)
    for weight in net.parameters():
        if weight.min() == weight.max():  # a head or a gain of zeros would hide all before it
            weight.data += 0.02 * torch.randn_like(weight)
    return net.eval()


def example(name: str, batch: int, side: int = 224, length: int = 64) -> Tensor:
    if name in TEXT:
        return torch.randint(5, 1000, (batch, length))
    return torch.randn(batch, 3, *[16] * (name == "s3d"), side, side)


def batch_norms(net: Any) -> list[Any]:
    return [x for x in net.modules() if isinstance(x, nn.modules.batchnorm._BatchNorm)]


def calibrate(net: Any, x: Tensor) -> None:
    """With the statistics that they start with, batch norms let a deep signal die away."""
    norms = batch_norms(net)
    for norm in norms:
        norm.train().momentum = 0.9
    if norms:
        net(x)
    net.eval()


@torch.no_grad()
def infer(name: str, compile: Compile) -> Outcome:
    net, x = build(name, False), example(name, 1 if name == "s3d" else 2)
    calibrate(net, x)
    got, wanted = (
        [y for y in tree_leaves(f(x)) if torch.is_tensor(y)] for f in (compile(net), net)
    )
    pairs = list(zip(got, wanted, strict=True))
    error = float(torch.stack([(a - b).abs().max() / b.abs().max() for a, b in pairs]).max())
    size = sum(map(Tensor.numel, net.parameters())) / 1e6
    is_right = error < TOLERANCES["infer"] and all(a.stride() == b.stride() for a, b in pairs)
    return is_right, f"{size:.0f} M weights, error {error:.0e}"


def losses(net: Any, batches: list[tuple[Tensor, Tensor]], is_mixed: bool) -> Iterator[float]:
    optimiser = torch.optim.SGD(net.parameters(), 2e-4, momentum=0.5)
    for x, labels in batches:
        optimiser.zero_grad()
        with torch.autocast("cpu", enabled=is_mixed):
            output = net(x)
            loss = nn.functional.cross_entropy(getattr(output, "logits", output), labels)
        loss.backward()
        optimiser.step()
        yield loss.item()


def train(kind: str, steps: int, name: str, compile: Compile) -> Outcome:
    """Dropout is off, since the two would draw different masks. Batch norms are training."""
    net = build(name, True)
    for norm in batch_norms(net):
        norm.train()
    data = [(example(name, 4, 64, 8), torch.tensor([0, 1, 1, 0])) for _ in range(2)]
    batches = [data[step % len(data)] for step in range(steps)]

    def curve(net: Any) -> Tensor:
        return torch.tensor(list(losses(net, batches, kind == "autocast")))

    got, wanted = curve(compile(copy.deepcopy(net))), curve(copy.deepcopy(net))
    gap, fall = float((got - wanted).abs().max() / wanted[0]), float(1 - wanted[-2] / wanted[0])
    allowed, said = TOLERANCES[kind], f"largest gap {gap:.0e}"
    if gap >= allowed:  # batch norms over a few pixels can make training chaotic
        for weight in net.parameters():
            weight.data *= 1 + 1e-7 * torch.randn_like(weight)
        own = float((curve(net) - wanted).abs().max() / wanted[0])
        allowed, said = 3 * own, f"{said}, and eager's after a nudge of 1e-7 is {own:.0e}"
    shown = sorted({0, *range(9, steps, 10)})
    table = ", ".join(f"{got[step]:.4f} ({wanted[step]:.4f})" for step in shown)
    # To follow, it must also stay closer than standing still would.
    return gap < min(allowed, fall / 2), f"{said}; losses (eager's) {table}"


@torch.no_grad()
def generate(name: str, compile: Compile) -> Outcome:
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    net = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    prompt = tokenizer("A compiler turns a graph of tensors into", return_tensors="pt")
    continued = partial(
        net.generate, **prompt, min_new_tokens=32, max_new_tokens=32, do_sample=False
    )
    wanted = continued()
    net.forward = compile(net.forward)
    got = continued()
    return torch.equal(got, wanted), repr(tokenizer.decode(got[0]))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"])
    parser.add_argument("--steps", type=int, default=50)
    parser.add_argument("--option", action="append", default=[], help="such as freezing=True")
    given = parser.parse_args()
    options = {key: ast.literal_eval(x) for key, x in (x.split("=", 1) for x in given.option)}
    compile = partial(torch.compile, backend=irscope.backend, options=options)
    checks: dict[str, Callable[[Compile], Outcome]] = {
        **{f"infer/{x}": partial(infer, x) for x in (*TEXT, *TIMM, *VISION)},
        **{
            f"{kind}/{x}": partial(train, kind, given.steps, x)
            for kind in ("train", "autocast")
            for x in TRAINED
        },
        **{f"generate/{x.partition('/')[2]}": partial(generate, x) for x in PRETRAINED},
    }
    chosen = [x for x in checks if any(fnmatch.fnmatch(x, pattern) for pattern in given.patterns)]
    if not chosen:
        parser.error(f"nothing matches. Choose from {', '.join(checks)}")
    failures = operators = fallen = 0
    for name in chosen:
        torch.manual_seed(0)
        torch._dynamo.reset()
        start = time.monotonic()
        try:
            is_right, said = checks[name](compile)
        except Exception:
            is_right, said = False, traceback.format_exc()
        tally = irscope.fallbacks(reset=True)
        is_right &= tally.operators > 0  # or Dynamo gave the backend nothing
        failures += not is_right
        operators, fallen = operators + tally.operators, fallen + tally.counts.total()
        verdict = "ok" if is_right else "FAILED"
        print(f"{verdict} {name}, {time.monotonic() - start:.0f} s: {said}\n  {tally}", flush=True)
    print(f"{len(chosen) - failures} of {len(chosen)} agree with eager mode.", end=" ")
    print(f"{fallen} of {operators} operators ({fallen / max(operators, 1):.2%}) ran in PyTorch.")
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
