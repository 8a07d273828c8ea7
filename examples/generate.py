r"""Prints what SmolLM2 answers, token by token, through a session that keeps its cache.

python examples/generate.py FOLDER [QUESTION [MOST_TOKENS]]

It needs the package tokenizers. FOLDER has model.onnx and tokenizer.json, as this writes them:

python -m onnxruntime_genai.models.builder -m HuggingFaceTB/SmolLM2-135M-Instruct \
    -p int4 -e cpu -o FOLDER --extra_options hf_token=false
"""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream

import tenon

END = "<|im_end|>"
CHAT = "<|im_start|>user\n{}<|im_end|>\n<|im_start|>assistant\n"


def greedy_tokens(session: tenon.Session, prompt: list[int], most: int) -> Iterator[int]:
    """The first call takes the whole prompt, and each later one the token that was chosen last."""
    tokens = prompt
    for length in range(len(prompt), len(prompt) + most):
        outputs = session.run(input_ids=[tokens], attention_mask=np.ones((1, length), np.int64))
        tokens = [int(outputs["logits"][0, -1].argmax())]
        yield tokens[0]


def main(folder: str, question: str = "What is the capital of France?", most: str = "64") -> None:
    tokenizer = Tokenizer.from_file(str(Path(folder, "tokenizer.json")))
    text = DecodeStream()  # A character may take several tokens.
    with tenon.connect() as client:
        model = client.compile(
            Path(folder, "model.onnx"),
            state={"present.*": "past_key_values.*"},
            dims={"batch_size": 1},
        )
        with model.session() as session:
            prompt = tokenizer.encode(CHAT.format(question)).ids
            for token in greedy_tokens(session, prompt, int(most)):
                if token == tokenizer.token_to_id(END):
                    break
                print(text.step(tokenizer, token) or "", end="", flush=True)
    print()


if __name__ == "__main__":
    main(*sys.argv[1:])
