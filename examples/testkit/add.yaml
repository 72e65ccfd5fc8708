# A matrix plus a multiple of a row. To make add.json again:
#   plait cases add.yaml -o add.json
name: torch.add
dtype_numbers: 8
extra_numbers: 7
standard:
  acc: mixed_tolerance_bm
inputs:
  - name: input
    type: tensor
    dtypes:
      values: [fp32, fp16, bf16, int32]
    ranges: &data
      valid:
        values: [[-1, 1], [-100, 100], {name: nd, mean: [-5, 5], std: [1, 3]}]
    shapes:
      dim_values:
        - values: [1, [2, 9], [63, 65]]
        - values: [33]
    boundary: &boundary
      has_upper_border: false
  - name: other
    type: tensor
    dtypes:
      values: [fp32, fp16, bf16, int32]
    ranges: *data
    shapes:
      dim_values:
        - values: [33]
    boundary: *boundary
  - name: alpha
    type: scalar
    dtypes:
      values: [int64]
    ranges:
      valid:
        values: [1, 2, -1]
