"""The workers multiply two matrices, a share of the rows each, and NumPy checks the result."""

import sys

import numpy as np
import tensorflow.compat.v1 as tf
from cluster import Worker

SIZE = 500


def multiply(worker: Worker) -> None:
    # Small whole numbers, so that no sum is rounded and the check can be exact.
    a, b = np.random.default_rng(0).integers(-9, 10, (2, SIZE, SIZE)).astype(np.float32)
    rows = np.arange(SIZE)[worker.share]

    with worker.graph():
        left, right = tf.Variable(a, name="left"), tf.Variable(b, name="right")
        product = tf.Variable(tf.zeros((SIZE, SIZE)), name="product")
        fill_in_rows = tf.scatter_update(product, rows, tf.gather(left, rows) @ right)

        with worker.session() as session:
            session.run(fill_in_rows.op)
            print(f"Computed {len(rows)} of the product's {SIZE} rows.")
            worker.meet()
            if worker.is_chief:
                check(session.run(product), a @ b)


def check(product: np.ndarray, expected: np.ndarray) -> None:
    if wrong := np.count_nonzero(product != expected):
        sys.exit(f"{wrong:,} of the product's {product.size:,} numbers differ from NumPy's.")
    print(f"All {product.size:,} numbers of the product equal NumPy's.")
