class GraphModule(torch.nn.Module):
    def forward(self, p_expand: "f32[192, 32, 1, 1]", p_filter: "f32[192, 1, 3, 3]", p_project: "f32[32, 192, 1, 1]", x: "f32[1, 32, 56, 56]"):
        wide = torch.ops.aten.conv2d.default(x, p_expand)
        clipped = torch.ops.aten.hardtanh.default(wide, 0.0, 6.0)
        filtered = torch.ops.aten.conv2d.default(clipped, p_filter, None, [1, 1], [1, 1], [1, 1], 192)
        active = torch.ops.aten.hardtanh.default(filtered, 0.0, 6.0)
        narrow = torch.ops.aten.conv2d.default(active, p_project)
        out = torch.ops.aten.add.Tensor(x, narrow)
        return (out,)

Graph signature:
    p_expand: PARAMETER target='expand'
    p_filter: PARAMETER target='filter'
    p_project: PARAMETER target='project'
    x: USER_INPUT
