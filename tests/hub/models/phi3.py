"""Phi-3 with LongRoPE: scoring prompts on both sides of its original length."""

import torch
from transformers import Phi3Config, Phi3ForCausalLM

torch.manual_seed(0)
config = Phi3Config(
    vocab_size=100,
    hidden_size=32,
    intermediate_size=64,
    num_hidden_layers=1,
    num_attention_heads=2,
    pad_token_id=0,
    eos_token_id=2,
    max_position_embeddings=64,
    original_max_position_embeddings=16,
    rope_parameters={"rope_type": "longrope", "short_factor": [1.0] * 8, "long_factor": [2.0] * 8},
)
model = Phi3ForCausalLM(config).eval()
compiled = torch.compile(model, backend="eager")

for batch, length in [(4, 12), (4, 20), (3, 9)]:
    ids = torch.randint(3, 100, (batch, length))
    mask = torch.ones_like(ids)
    mask[0, -3:] = 0
    with torch.no_grad():
        output = compiled(input_ids=ids, attention_mask=mask)
    print(f"{output.logits.abs().mean():.4f}")
