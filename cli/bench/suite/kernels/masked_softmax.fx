class GraphModule(torch.nn.Module):
    def forward(self, scores: "f32[32, 256, 256]", mask: "f32[256, 256]"):
        scaled = torch.ops.aten.mul.Tensor(scores, 0.125)
        masked = torch.ops.aten.add.Tensor(scaled, mask)
        out = torch.ops.aten.softmax.int(masked, -1)
        return (out,)
