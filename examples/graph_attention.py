"""Labels the nodes of a graph by attending to their neighbours, some of which mislead.

Each node gives a noisy hint of its class. An honest node links to its own class, and a spammer to
any. The network learns to tell them apart on one graph, and is tested on another.
"""

import numpy as np
from tqdm import tqdm

import irgrad as paddle
from irgrad import Tensor, geometric, nn, static

F = nn.functional
CLASSES, LINKS, NOISE, HEADS, WIDTH, RATE = 4, 10, 0.7, 2, 8, 2e-2


def random_graph(rng: np.random.Generator, nodes: int) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """A feed and each node's class. The last feature of a node hints that it is a spammer."""
    labels, is_spammer = np.arange(nodes) % CLASSES, rng.random(nodes) < 0.6
    hints = rng.normal(np.c_[np.eye(CLASSES)[labels], 3 * is_spammer], NOISE)
    source = np.repeat(np.arange(nodes), LINKS)
    anyone = rng.integers(nodes, size=len(source))
    target = np.where(is_spammer[source], anyone, anyone - labels[anyone] + labels[source])
    source, target = np.c_[[source, target], [np.arange(nodes)] * 2]  # a node hears itself too
    return {"hints": hints.astype("float32"), "source": source, "target": target}, labels


def attend(x: Tensor, source: Tensor, target: Tensor) -> Tensor:
    """For each head, a mean of what a node is sent, weighted by a softmax over its edges."""
    messages = nn.Linear(x.shape[1], HEADS * WIDTH)(x).reshape([-1, HEADS, WIDTH])
    as_source, as_target = (nn.Linear(x.shape[1], HEADS)(x) for _ in range(2))
    scores = F.leaky_relu(geometric.send_uv(as_source, as_target, source, target), 0.2)
    weights = (scores - geometric.segment_max(scores.detach(), target)[target]).exp()
    weights = weights / geometric.segment_sum(weights, target)[target]
    heard = geometric.send_ue_recv(messages, weights.unsqueeze(2), source, target, "mul")
    return F.elu(heard.flatten(1))


def classify(
    graph: dict[str, np.ndarray], rng: np.random.Generator, steps: int = 200
) -> np.ndarray:
    """Trains on a graph of its own, and gives a class for each node of `graph`."""
    hints = static.data("hints", [None, CLASSES + 1])
    edges = [static.data(name, [None], "int64") for name in ("source", "target")]
    logits = nn.Linear(HEADS * WIDTH, CLASSES)(attend(attend(hints, *edges), *edges))
    inference = static.normalize_program(static.default_main_program(), [hints, *edges], [logits])
    loss = F.cross_entropy(logits, static.data("label", [None], "int64"))
    paddle.optimizer.AdamW(RATE).minimize(loss)

    executor = static.Executor()
    executor.run(static.default_startup_program())
    feed, labels = random_graph(rng, 1000)
    for _ in tqdm(range(steps), "training", unit="step"):
        executor.run(feed={**feed, "label": labels})
    return executor.run(inference, graph, [logits])[0].argmax(1)


def vote(graph: dict[str, np.ndarray]) -> np.ndarray:
    """The class that each node hears most of, if it trusts all neighbours alike."""
    heard = np.zeros_like(graph["hints"])
    np.add.at(heard, graph["target"], graph["hints"][graph["source"]])
    return heard[:, :CLASSES].argmax(1)


def main() -> None:
    paddle.enable_static()
    paddle.seed(0)
    rng = np.random.default_rng(0)
    graph, labels = random_graph(rng, 2000)
    accuracy, baseline = np.mean(classify(graph, rng) == labels), np.mean(vote(graph) == labels)
    print(f"accuracy on an unseen graph: {accuracy:.1%} (a vote of the neighbours: {baseline:.1%})")


if __name__ == "__main__":
    main()
