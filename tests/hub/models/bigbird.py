"""BigBird: block-sparse attention over padded batches."""

import torch
from transformers import BigBirdConfig, BigBirdForMaskedLM

torch.manual_seed(0)
config = BigBirdConfig(
    vocab_size=100,
    hidden_size=32,
    intermediate_size=64,
    num_hidden_layers=1,
    num_attention_heads=2,
    block_size=4,
    num_random_blocks=1,
)
model = BigBirdForMaskedLM(config).eval()
compiled = torch.compile(model, backend="eager")

for batch, length in [(4, 42), (4, 54), (3, 38)]:
    ids = torch.randint(3, 100, (batch, length))
    mask = torch.ones_like(ids)
    mask[0, -3:] = 0
    with torch.no_grad():
        output = compiled(input_ids=ids, attention_mask=mask)
    print(f"{output.logits.abs().mean():.4f}")
