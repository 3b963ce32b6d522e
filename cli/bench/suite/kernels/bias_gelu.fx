class GraphModule(torch.nn.Module):
    def forward(self, p_bias: "f32[1024]", x: "f32[2048, 1024]"):
        h = torch.ops.aten.add.Tensor(x, p_bias)
        square = torch.ops.aten.mul.Tensor(h, h)
        bend = torch.ops.aten.mul.Tensor(square, 0.044715)
        slope = torch.ops.aten.add.Tensor(bend, 1.0)
        cubic = torch.ops.aten.mul.Tensor(h, slope)
        inner = torch.ops.aten.mul.Tensor(cubic, 0.7978845608)
        curve = torch.ops.aten.tanh.default(inner)
        gate = torch.ops.aten.add.Tensor(curve, 1.0)
        half = torch.ops.aten.mul.Tensor(h, 0.5)
        out = torch.ops.aten.mul.Tensor(half, gate)
        return (out,)

Graph signature:
    p_bias: PARAMETER target='bias'
    x: USER_INPUT
