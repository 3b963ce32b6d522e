class GraphModule(torch.nn.Module):
    def forward(self, p_up: "f32[1024, 256]", p_bias: "f32[1024]", p_down: "f32[256, 1024]", x: "f32[128, 256]"):
        normal = torch.ops.aten.layer_norm.default(x, [256])
        wide = torch.ops.aten.linear.default(normal, p_up, p_bias)
        active = torch.ops.aten.gelu.default(wide)
        narrow = torch.ops.aten.linear.default(active, p_down)
        out = torch.ops.aten.add.Tensor(x, narrow)
        return (out,)

Graph signature:
    p_up: PARAMETER target='up'
    p_bias: PARAMETER target='bias'
    p_down: PARAMETER target='down'
    x: USER_INPUT
