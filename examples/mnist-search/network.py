"""A network with one hidden layer, in NumPy, so that a trial starts in a fraction of a second."""

import numpy as np

PIXELS = 14 * 14
BATCH_SIZE = 100


def load_digits(path):
    """The training digits and the held-out ones, each as (pixels, labels)."""
    digits = np.load(path)
    return [(halved(digits[f"x_{part}"]), digits[f"y_{part}"]) for part in ("train", "test")]


def halved(images):
    """To 14 by 14 pixels, from 0 to 1: a quarter of the work, and as easy to read."""
    blocks = images.reshape(-1, 14, 2, 14, 2)
    return blocks.mean(axis=(2, 4), dtype=np.float32).reshape(-1, PIXELS) / 255


def scores(weights, pixels):
    """The hidden layer's activity, and a score for each of the ten digits."""
    hidden = np.maximum(pixels @ weights["w1"] + weights["b1"], 0)
    return hidden, hidden @ weights["w2"] + weights["b2"]


class Network:
    def __init__(self, learning_rate, momentum, weight_decay, hidden, seed):
        self.learning_rate, self.momentum, self.weight_decay = learning_rate, momentum, weight_decay
        self.seed = seed
        random = np.random.default_rng(seed)
        weights = {
            "w1": random.standard_normal((PIXELS, hidden), np.float32) * (2 / PIXELS) ** 0.5,
            "b1": np.zeros(hidden, np.float32),
            "w2": random.standard_normal((hidden, 10), np.float32) * (2 / hidden) ** 0.5,
            "b2": np.zeros(10, np.float32),
        }
        speeds = {f"{name}_speed": np.zeros_like(array) for name, array in weights.items()}
        self.state = weights | speeds

    # Too high a learning rate ends in NaN, which the search simply ranks last.
    @np.errstate(all="ignore")
    def train_epoch(self, digits, epoch):
        """Returns the mean loss. The order depends on the epoch alone, so a restart repeats it."""
        pixels, labels = digits
        order = np.random.default_rng([self.seed, epoch]).permutation(len(labels))
        batches = np.array_split(order, len(order) // BATCH_SIZE)
        return np.mean([self._train_batch(pixels[batch], labels[batch]) for batch in batches])

    @np.errstate(all="ignore")
    def accuracy(self, digits):
        pixels, labels = digits
        return np.mean(scores(self.state, pixels)[1].argmax(axis=1) == labels)

    def _train_batch(self, pixels, labels):
        hidden, output = scores(self.state, pixels)
        output -= output.max(axis=1, keepdims=True)
        log_odds = output - np.log(np.exp(output).sum(axis=1, keepdims=True))
        right = np.arange(len(labels)), labels

        error = np.exp(log_odds)
        error[right] -= 1
        error /= len(labels)
        hidden_error = error @ self.state["w2"].T * (hidden > 0)
        gradients = {
            "w1": pixels.T @ hidden_error,
            "b1": hidden_error.sum(axis=0),
            "w2": hidden.T @ error,
            "b2": error.sum(axis=0),
        }
        for name, gradient in gradients.items():
            weights, speed = self.state[name], self.state[f"{name}_speed"]
            speed *= self.momentum
            speed += gradient + self.weight_decay * weights
            weights -= self.learning_rate * speed
        return -log_odds[right].mean()
