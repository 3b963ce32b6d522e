class GraphModule(torch.nn.Module):
    def forward(self, p_first: "f32[64, 64, 3, 3]", p_second: "f32[64, 64, 3, 3]", p_gain: "f32[64]", p_shift: "f32[64]", b_mean: "f32[64]", b_var: "f32[64]", x: "f32[1, 64, 28, 28]"):
        first = torch.ops.aten.conv2d.default(x, p_first, None, [1, 1], [1, 1])
        normal = torch.ops.aten.batch_norm.default(first, p_gain, p_shift, b_mean, b_var, False, 0.1, 0.1, False)
        active = torch.ops.aten.relu.default(normal)
        second = torch.ops.aten.conv2d.default(active, p_second, None, [1, 1], [1, 1])
        total = torch.ops.aten.add.Tensor(second, x)
        out = torch.ops.aten.relu.default(total)
        return (out,)

Graph signature:
    p_first: PARAMETER target='first'
    p_second: PARAMETER target='second'
    p_gain: PARAMETER target='gain'
    p_shift: PARAMETER target='shift'
    b_mean: BUFFER target='mean'
    b_var: BUFFER target='var'
    x: USER_INPUT
