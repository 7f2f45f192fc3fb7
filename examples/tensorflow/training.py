"""The workers train one network, a share of the digits each, without waiting for each other."""

from collections.abc import Mapping

import numpy as np
import tensorflow.compat.v1 as tf
from cluster import Worker

EPOCHS = 5
BATCH_SIZE = 50
LEARNING_RATE = 0.002


def train(worker: Worker, digits: Mapping[str, np.ndarray]) -> None:
    x_train, y_train = digits["x_train"][worker.share], digits["y_train"][worker.share]
    shuffler = np.random.default_rng(worker.index)

    with worker.graph():
        tf.set_random_seed(0)
        images, labels = tf.placeholder(tf.uint8, (None, 28, 28)), tf.placeholder(tf.int64, (None,))
        scores = network(images)
        loss = tf.losses.sparse_softmax_cross_entropy(labels, scores)
        steps = tf.train.create_global_step()
        step = tf.train.AdamOptimizer(LEARNING_RATE).minimize(loss, steps)

        with worker.session() as session:
            for epoch in range(1, EPOCHS + 1):
                order = shuffler.permutation(len(x_train))
                batches = np.split(order, range(BATCH_SIZE, len(order), BATCH_SIZE))
                losses = [
                    session.run((loss, step), {images: x_train[batch], labels: y_train[batch]})[0]
                    for batch in batches
                ]
                print(f"Epoch {epoch}: {len(losses)} steps, loss {np.mean(losses):.3f}")
            worker.meet()
            if worker.is_chief:
                guesses = session.run(scores, {images: digits["x_test"]}).argmax(axis=1)
                accuracy = np.mean(guesses == digits["y_test"])
                print(f"The {worker.count} workers made {session.run(steps)} steps in all.")
                print(f"Accuracy on {len(guesses):,} held-out digits: {accuracy:.3f}")


def network(images: tf.Tensor) -> tf.Tensor:
    pixels = tf.reshape(tf.cast(images, tf.float32) / 255, (-1, 28 * 28))
    return dense("output", tf.nn.relu(dense("hidden", pixels, 128)), 10)


def dense(name: str, inputs: tf.Tensor, width: int) -> tf.Tensor:
    """Workers share a variable by giving it the same name."""
    weights = tf.get_variable(f"{name}/weights", (inputs.shape[1], width))
    biases = tf.get_variable(f"{name}/biases", (width,), initializer=tf.zeros_initializer())
    return inputs @ weights + biases
