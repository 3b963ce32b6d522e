"""T5: generating with a compiled forward."""

import torch
from transformers import T5Config, T5ForConditionalGeneration

torch.manual_seed(0)
config = T5Config(
    vocab_size=100,
    d_model=32,
    d_kv=16,
    d_ff=64,
    num_layers=1,
    num_heads=2,
    decoder_start_token_id=0,
)
model = T5ForConditionalGeneration(config).eval()
model.forward = torch.compile(model.forward, backend="eager")

for batch, length in [(4, 12), (4, 20), (3, 9)]:
    ids = torch.randint(3, 100, (batch, length))
    mask = torch.ones_like(ids)
    mask[0, -3:] = 0
    print(model.generate(input_ids=ids, attention_mask=mask, max_new_tokens=5).tolist())
