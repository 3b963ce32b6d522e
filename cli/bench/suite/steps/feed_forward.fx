class GraphModule(torch.nn.Module):
    def forward(self, p_up: "f32[256, 64]", p_bias: "f32[256]", p_down: "f32[64, 256]", x: "f32[2048, 64]", target: "f32[2048, 64]"):
        up = torch.ops.aten.t.default(p_up)
        wide = torch.ops.aten.addmm.default(p_bias, x, up)
        active = torch.ops.aten.gelu.default(wide)
        down = torch.ops.aten.t.default(p_down)
        narrow = torch.ops.aten.mm.default(active, down)
        loss = torch.ops.aten.mse_loss.default(narrow, target)
        one = torch.ops.aten.ones_like.default(loss)
        d_narrow = torch.ops.aten.mse_loss_backward.default(one, narrow, target, 1)
        d_narrow_t = torch.ops.aten.t.default(d_narrow)
        d_down = torch.ops.aten.mm.default(d_narrow_t, active)
        d_active = torch.ops.aten.mm.default(d_narrow, p_down)
        d_wide = torch.ops.aten.gelu_backward.default(d_active, wide)
        d_wide_t = torch.ops.aten.t.default(d_wide)
        d_up = torch.ops.aten.mm.default(d_wide_t, x)
        d_bias = torch.ops.aten.sum.dim_IntList(d_wide, [0])
        return (loss, d_up, d_bias, d_down)

Graph signature:
    p_up: PARAMETER target='up'
    p_bias: PARAMETER target='bias'
    p_down: PARAMETER target='down'
    x: USER_INPUT
    target: USER_INPUT
