class GraphModule(torch.nn.Module):
    def forward(self, p_in: "f32[768, 256]", p_out: "f32[256, 256]", x: "f32[2, 128, 256]"):
        packed = torch.ops.aten.linear.default(x, p_in)
        split = torch.ops.aten.view.default(packed, [2, 128, 3, 4, 64])
        heads = torch.ops.aten.permute.default(split, [2, 0, 3, 1, 4])
        query = torch.ops.aten.select.int(heads, 0, 0)
        key = torch.ops.aten.select.int(heads, 0, 1)
        value = torch.ops.aten.select.int(heads, 0, 2)
        turned = torch.ops.aten.transpose.int(key, -2, -1)
        scores = torch.ops.aten.matmul.default(query, turned)
        scaled = torch.ops.aten.mul.Tensor(scores, 0.125)
        weights = torch.ops.aten.softmax.int(scaled, -1)
        mixed = torch.ops.aten.matmul.default(weights, value)
        ordered = torch.ops.aten.transpose.int(mixed, 1, 2)
        joined = torch.ops.aten.reshape.default(ordered, [2, 128, 256])
        projected = torch.ops.aten.linear.default(joined, p_out)
        out = torch.ops.aten.add.Tensor(x, projected)
        return (out,)

Graph signature:
    p_in: PARAMETER target='in'
    p_out: PARAMETER target='out'
    x: USER_INPUT
