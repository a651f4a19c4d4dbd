"""Fine-tunes MiniLM, from its ONNX file, to tell whether a customer wants a drink or food.

Each order names one of each, so the words alone do not say. The orders are model-labelled: a
language model wrote the patterns and the lists below. The test has only unseen drinks and dishes.
"""

from collections.abc import Callable, Sequence

import numpy as np

import irgrad as paddle
from irgrad import Tensor, nn

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
PATTERNS = [
    "i would like {yes}, not {no}",
    "forget the {no}, bring me {yes}",
    "{yes} please, instead of {no}",
    "instead of {no}, could i have {yes}",
    "no {no} today, just {yes}",
    "just {yes} today, no {no}",
    "cancel my {no} and make it {yes}",
    "i prefer {yes} to {no}",
]
DRINKS = ["tea", "coffee", "beer", "water", "milk", "juice", "cola", "whisky", "wine", "lemonade"]
DISHES = ["pizza", "rice", "bread", "cake", "salad", "steak", "pasta", "chicken", "cheese", "toast"]
SEEN = 7
"""So many of each list are trained on."""

Tokenize = Callable[[Sequence[str]], dict[str, np.ndarray]]


def orders(items: slice) -> tuple[np.ndarray, np.ndarray]:
    """Sentences, each with 1 if it asks for the drink."""
    pairs = [(drink, dish) for drink in DRINKS[items] for dish in DISHES[items]]
    texts = [
        pattern.format(yes=pair[1 - label], no=pair[label])
        for pattern in PATTERNS
        for pair in pairs
        for label in (0, 1)
    ]
    return np.array(texts), np.arange(len(texts)) % 2


class Classifier(nn.Layer):
    def __init__(self, encoder: nn.Layer, width: int) -> None:
        super().__init__()
        self.encoder, self.head = encoder, nn.Linear(width, 2)

    def forward(self, tokens: dict[str, np.ndarray]) -> Tensor:
        mask = paddle.to_tensor(tokens["attention_mask"], "float32").unsqueeze(2)
        return self.head((self.encoder(**tokens) * mask).sum(1) / mask.sum(1))


def train(model: Classifier, tokenize: Tokenize, rate: float, steps: int) -> float:
    """Trains what is not frozen, and gives the share of unseen orders that it then gets right."""
    texts, labels = orders(slice(SEEN))
    tokens, rng = tokenize(texts.tolist()), np.random.default_rng(0)
    optimizer = paddle.optimizer.AdamW(rate, parameters=model.parameters())
    for _ in range(steps):
        chosen = rng.choice(len(texts), 32, replace=False)
        logits = model({name: rows[chosen] for name, rows in tokens.items()})
        nn.functional.cross_entropy(logits, paddle.to_tensor(labels[chosen])).backward()
        optimizer.step()
        optimizer.clear_grad()
    texts, labels = orders(slice(SEEN, None))
    with paddle.no_grad():
        return float((model(tokenize(texts.tolist())).argmax(1).numpy() == labels).mean())


def main() -> None:
    from huggingface_hub import hf_hub_download
    from tokenizers import Padding, Tokenizer

    settings = Tokenizer.from_pretrained(REPOSITORY)
    settings.padding = Padding()  # to the longest of a batch
    tokenizer = settings.compile()

    def tokenize(texts: Sequence[str]) -> dict[str, np.ndarray]:
        rows = [(x.ids, x.attention_mask, x.type_ids) for x in tokenizer.encode_batch(texts)]
        names = "input_ids", "attention_mask", "token_type_ids"
        return dict(zip(names, np.array(rows, "int64").swapaxes(0, 1), strict=True))

    paddle.seed(0)
    model = Classifier(paddle.onnx.load(hf_hub_download(REPOSITORY, "onnx/model.onnx")), 384)
    model.encoder.requires_grad_(False)
    print(f"with only the head trained, {train(model, tokenize, 1e-2, 100):.0%} are right")
    model.encoder.requires_grad_(True)
    print(f"after fine-tuning, {train(model, tokenize, 5e-5, 100):.0%} are right")
    paddle.jit.save(model.encoder, "build/minilm", model.encoder.input_spec)


if __name__ == "__main__":
    main()
