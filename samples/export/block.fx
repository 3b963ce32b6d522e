class GraphModule(torch.nn.Module):
    def forward(self, x: "f32[s77, 1024]", bias: "f32[1024]"):
        # File: block.py:8 in forward, code: h = torch.nn.functional.gelu(x + bias)
        add: "f32[s77, 1024]" = torch.ops.aten.add.Tensor(x, bias);  x = bias = None
        gelu: "f32[s77, 1024]" = torch.ops.aten.gelu.default(add);  add = None

        # File: block.py:9 in forward, code: return h * h.sigmoid()
        sigmoid: "f32[s77, 1024]" = torch.ops.aten.sigmoid.default(gelu)
        mul: "f32[s77, 1024]" = torch.ops.aten.mul.Tensor(gelu, sigmoid);  gelu = sigmoid = None
        return (mul,)
