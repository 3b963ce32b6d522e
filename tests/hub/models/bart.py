"""BART: training steps with labels."""

import torch
from transformers import BartConfig, BartForConditionalGeneration

torch.manual_seed(0)
config = BartConfig(
    vocab_size=100,
    d_model=32,
    encoder_layers=1,
    decoder_layers=1,
    encoder_attention_heads=2,
    decoder_attention_heads=2,
    encoder_ffn_dim=64,
    decoder_ffn_dim=64,
)
model = BartForConditionalGeneration(config).train()
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
compiled = torch.compile(model, backend="eager")

for batch, length in [(4, 12), (4, 20), (3, 9)]:
    ids = torch.randint(3, 100, (batch, length))
    mask = torch.ones_like(ids)
    mask[0, -3:] = 0
    labels = torch.randint(3, 100, (batch, length // 2))
    loss = compiled(input_ids=ids, attention_mask=mask, labels=labels).loss
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    print(f"{loss.item():.4f}")
