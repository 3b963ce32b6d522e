class GraphModule(torch.nn.Module):
    def forward(self, p_first: "f32[16, 8, 3, 3]", p_second: "f32[8, 16, 3, 3]", x: "f32[8, 8, 32, 32]"):
        first = torch.ops.aten.convolution.default(x, p_first, None, [1, 1], [1, 1], [1, 1], False, [0, 0], 1)
        active = torch.ops.aten.tanh.default(first)
        second = torch.ops.aten.convolution.default(active, p_second, None, [1, 1], [1, 1], [1, 1], False, [0, 0], 1)
        loss = torch.ops.aten.mse_loss.default(second, x)
        one = torch.ops.aten.ones_like.default(loss)
        d_second = torch.ops.aten.mse_loss_backward.default(one, second, x, 1)
        late = torch.ops.aten.convolution_backward.default(d_second, active, p_second, [0], [1, 1], [1, 1], [1, 1], False, [0, 0], 1, [True, True, False])
        d_active = late[0]
        d_late = late[1]
        d_first = torch.ops.aten.tanh_backward.default(d_active, active)
        early = torch.ops.aten.convolution_backward.default(d_first, x, p_first, [0], [1, 1], [1, 1], [1, 1], False, [0, 0], 1, [False, True, False])
        d_early = early[1]
        return (loss, d_early, d_late)

Graph signature:
    p_first: PARAMETER target='first'
    p_second: PARAMETER target='second'
    x: USER_INPUT
