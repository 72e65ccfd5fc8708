"""Generate text under tensor parallelism. The program knows nothing of Plait; it asks for Gloo.

    export OMP_NUM_THREADS=1
    plait run -n 2 examples/tensor_parallel_generate.py
    plait run -n 2 --replace gloo examples/tensor_parallel_generate.py

It needs transformers, and downloads the model. The text goes to stdout and the speed to stderr,
so `diff` can compare two runs.
"""

import argparse
import os
import sys
import time

import torch
import torch.distributed as dist
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer
from transformers.distributed import DistributedConfig

parser = argparse.ArgumentParser(description="Generate text greedily under tensor parallelism.")
parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
parser.add_argument("--prompt", default="Explain why the sky is blue.")
parser.add_argument("--tokens", type=int, default=64, help="the most to generate")
options = parser.parse_args()

plan = "auto"
if AutoConfig.from_pretrained(options.model).num_key_value_heads % int(os.environ["WORLD_SIZE"]):
    # "auto" gives each rank whole heads, which needs 3 ranks for this model. Otherwise the
    # projections are split all the same, and their outputs are gathered for attention.
    plan = {f"model.layers.*.self_attn.{name}_proj": "colwise_gather_output" for name in "qkv"}
    plan["model.layers.*.self_attn.o_proj"] = "rowwise_split_input"

tokenizer = AutoTokenizer.from_pretrained(options.model)
model = AutoModelForCausalLM.from_pretrained(
    options.model, dtype=torch.float32, distributed_config=DistributedConfig(tp_plan=plan)
)
chat = [{"role": "user", "content": options.prompt}]
inputs = tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_tensors="pt")

model.generate(**inputs, max_new_tokens=2, do_sample=False)  # The first steps are slower.
dist.barrier()
start = time.perf_counter()
output = model.generate(**inputs, max_new_tokens=options.tokens, do_sample=False)
seconds = time.perf_counter() - start

if dist.get_rank() == 0:
    tokens = output[0, inputs["input_ids"].shape[1] :].tolist()
    print(tokenizer.decode(tokens, skip_special_tokens=True))
    print("tokens:", *tokens)
    print(f"{len(tokens) / seconds:.1f} tokens per second", file=sys.stderr)
dist.destroy_process_group()
