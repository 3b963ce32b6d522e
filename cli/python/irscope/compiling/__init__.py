"""torch.compile(model, backend="irscope"). docs/backend.md is the manual.

`backend` has AOTAutograd make functional graphs of ATen operators. `splitting` asks the library
which it can compile, and makes each graph a `Program`: Python that calls a `Part` for each run of
those, and PyTorch for the rest. Both are text, so AOTAutograd's cache can keep them.
"""
