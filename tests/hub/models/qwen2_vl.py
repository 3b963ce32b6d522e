"""Qwen2-VL: prompts with images of several sizes."""

import torch
from transformers import Qwen2VLConfig, Qwen2VLForConditionalGeneration

torch.manual_seed(0)
config = Qwen2VLConfig(
    text_config={
        "vocab_size": 100,
        "hidden_size": 32,
        "intermediate_size": 64,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
        "num_key_value_heads": 2,
        "bos_token_id": 1,
        "eos_token_id": 2,
        "rope_parameters": {"rope_type": "default", "mrope_section": [2, 3, 3]},
    },
    vision_config={"depth": 1, "embed_dim": 32, "hidden_size": 32, "num_heads": 2, "patch_size": 2},
    image_token_id=99,
    video_token_id=98,
    vision_start_token_id=97,
)
model = Qwen2VLForConditionalGeneration(config).eval()
compiled = torch.compile(model, backend="eager")

for height, width, words in [(4, 4, 6), (4, 6, 9), (8, 6, 7)]:
    image = torch.full((1, height * width // 4), 99)
    ids = torch.cat([torch.tensor([[97]]), image, torch.randint(3, 90, (1, words))], dim=1)
    with torch.no_grad():
        output = compiled(
            input_ids=ids,
            attention_mask=torch.ones_like(ids),
            mm_token_type_ids=(ids == 99).int(),
            pixel_values=torch.randn(height * width, 24),
            image_grid_thw=torch.tensor([[1, height, width]]),
        )
    print(f"{output.logits.abs().mean():.4f}")
