"""DeBERTa-v2: fine-tuning a classifier."""

import torch
from transformers import DebertaV2Config, DebertaV2ForSequenceClassification

torch.manual_seed(0)
config = DebertaV2Config(
    vocab_size=100,
    hidden_size=32,
    intermediate_size=64,
    num_hidden_layers=1,
    num_attention_heads=2,
    pooler_hidden_size=32,
    relative_attention=True,
    position_buckets=8,
    pos_att_type=["p2c", "c2p"],
)
model = DebertaV2ForSequenceClassification(config).train()
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
compiled = torch.compile(model, backend="eager")

for batch, length in [(4, 12), (4, 20), (3, 9)]:
    ids = torch.randint(3, 100, (batch, length))
    mask = torch.ones_like(ids)
    mask[0, -3:] = 0
    labels = torch.randint(0, 2, (batch,))
    loss = compiled(input_ids=ids, attention_mask=mask, labels=labels).loss
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    print(f"{loss.item():.4f}")
