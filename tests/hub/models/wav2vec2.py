"""wav2vec 2.0: transcribing padded clips."""

import torch
from transformers import Wav2Vec2Config, Wav2Vec2ForCTC

torch.manual_seed(0)
config = Wav2Vec2Config(
    vocab_size=100,
    hidden_size=32,
    intermediate_size=64,
    num_hidden_layers=1,
    num_attention_heads=2,
    conv_dim=(16, 16),
    conv_stride=(5, 2),
    conv_kernel=(10, 3),
    num_conv_pos_embeddings=8,
    num_conv_pos_embedding_groups=2,
)
model = Wav2Vec2ForCTC(config).eval()
compiled = torch.compile(model, backend="eager")

for batch, samples in [(4, 400), (4, 640), (3, 360)]:
    audio = torch.randn(batch, samples)
    mask = torch.ones(batch, samples, dtype=torch.long)
    mask[0, -100:] = 0
    with torch.no_grad():
        output = compiled(audio, attention_mask=mask)
    print(f"{output.logits.abs().mean():.4f}")
