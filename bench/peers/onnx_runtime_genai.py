"""ONNX Runtime GenAI with one decoder, in a process of its own. It runs in the genai environment.

    python -m bench.peers.onnx_runtime_genai FOLDER TOKENS.npz THREADS LOGITS.npy

TOKENS.npz has a `prompt`, and the `steps` that follow it one by one. It writes the logits after the
last of those, and prints its version. Then it reads a number of seconds from each line, decodes for
that long, and prints the medians of the prompt and of a step, in milliseconds.
"""

import json
import statistics
import sys
import time
from typing import Any

import numpy as np
import onnxruntime_genai as genai
from numpy.typing import NDArray


def _append_ms(generator: genai.Generator, tokens: NDArray[Any]) -> float:
    start = time.perf_counter()
    generator.append_tokens(tokens)  # It calls the model, and chooses no token.
    return 1e3 * (time.perf_counter() - start)


def main() -> None:
    folder, tokens, threads, logits = sys.argv[1:]
    prompt, steps = (np.load(tokens)[name].astype(np.int32) for name in ("prompt", "steps"))
    config = genai.Config(folder)
    options = {"session_options": {"intra_op_num_threads": int(threads)}}
    config.overlay(json.dumps({"model": {"decoder": options}}))
    model = genai.Model(config)
    parameters = genai.GeneratorParams(model)
    # Its cache has this length from the start.
    parameters.set_search_options(max_length=2 * len(prompt), do_sample=False)

    def decode() -> tuple[genai.Generator, list[float]]:
        generator = genai.Generator(model, parameters)
        return generator, [_append_ms(generator, each) for each in (prompt, *steps[:, None])]

    np.save(logits, decode()[0].get_output("logits"))
    print(genai.__version__, flush=True)
    for line in sys.stdin:
        decode()
        end = time.perf_counter() + float(line)
        runs = [decode()[1]]
        while time.perf_counter() < end:
            runs.append(decode()[1])
        of_steps = statistics.median(ms for run in runs for ms in run[1:])
        print(statistics.median(run[0] for run in runs), of_steps, flush=True)


if __name__ == "__main__":
    main()
