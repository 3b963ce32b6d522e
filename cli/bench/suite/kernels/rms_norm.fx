class GraphModule(torch.nn.Module):
    def forward(self, p_gain: "f32[1024]", x: "f32[2048, 1024]"):
        square = torch.ops.aten.mul.Tensor(x, x)
        power = torch.ops.aten.mean.dim(square, [-1], True)
        padded = torch.ops.aten.add.Tensor(power, 1e-06)
        scale = torch.ops.aten.rsqrt.default(padded)
        unit = torch.ops.aten.mul.Tensor(x, scale)
        out = torch.ops.aten.mul.Tensor(unit, p_gain)
        return (out,)

Graph signature:
    p_gain: PARAMETER target='gain'
    x: USER_INPUT
