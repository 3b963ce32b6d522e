class GraphModule(torch.nn.Module):
    def forward(self, x: "f32[2048, 1024]", y: "f32[2048, 1024]"):
        scaled = torch.ops.aten.mul.Tensor(y, 3)
        out = torch.ops.aten.add.Tensor(x, scaled)
        return (out,)
