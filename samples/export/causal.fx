class GraphModule(torch.nn.Module):
    def forward(self, q: "bf16[8, 16, 2048, 64]cuda:0", k: "bf16[8, 16, 2048, 64]cuda:0", v: "bf16[8, 16, 2048, 64]cuda:0"):
        # File: causal.py:10 in forward, code: future = torch.ones(2048, 2048, dtype=torch.bool, device=q.device).triu(1)
        ones: "b8[2048, 2048]cuda:0" = torch.ops.aten.ones.default([2048, 2048], dtype = torch.bool, device = device(type='cuda', index=0), pin_memory = False)
        triu: "b8[2048, 2048]cuda:0" = torch.ops.aten.triu.default(ones, 1);  ones = None

        # File: causal.py:11 in forward, code: scores = (q @ k.transpose(-2, -1) / 8).masked_fill(future, -torch.inf)
        transpose: "bf16[8, 16, 64, 2048]cuda:0" = torch.ops.aten.transpose.int(k, -2, -1);  k = None
        matmul: "bf16[8, 16, 2048, 2048]cuda:0" = torch.ops.aten.matmul.default(q, transpose);  q = transpose = None
        div: "bf16[8, 16, 2048, 2048]cuda:0" = torch.ops.aten.div.Tensor(matmul, 8);  matmul = None
        masked_fill: "bf16[8, 16, 2048, 2048]cuda:0" = torch.ops.aten.masked_fill.Scalar(div, triu, -inf);  div = triu = None

        # File: causal.py:12 in forward, code: return F.softmax(scores, -1) @ v
        softmax: "bf16[8, 16, 2048, 2048]cuda:0" = torch.ops.aten.softmax.int(masked_fill, -1);  masked_fill = None
        matmul_1: "bf16[8, 16, 2048, 64]cuda:0" = torch.ops.aten.matmul.default(softmax, v);  softmax = v = None
        return (matmul_1,)

