# A matrix product. The two inputs share the dim k, and one dtype.
name: torch.mm
dtype_numbers: 5
extra_numbers: all
dtypes:
  values: [fp32, fp16, bf16, fp64]
layouts:
  values: [contiguous, transposed, broadcast, offset]
inputs:
  - {type: tensor, shapes: m k, ranges: &data {valid: {values: [[-1, 1]]}}}
  - {type: tensor, shapes: k n, ranges: *data}
