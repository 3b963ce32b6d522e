class GraphModule(torch.nn.Module):
    def forward(self, x: "f32[1024, 1024]", y: "f32[1024, 1024]"):
        turned = torch.ops.aten.transpose.int(y, 0, 1)
        total = torch.ops.aten.add.Tensor(x, turned)
        out = torch.ops.aten.relu.default(total)
        return (out,)
