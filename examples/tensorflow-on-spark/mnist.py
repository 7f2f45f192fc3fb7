"""MNIST with TensorFlowOnSpark: CSV files on HDFS, training, and predictions."""

import argparse
import logging
import subprocess
import sys
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
from pyspark import SparkContext, SparkFiles
from tensorflowonspark import TFCluster

OUTPUTS = ("csv", "model.keras", "predictions")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cluster_size", type=int, help="Default: the number of executors.")
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--batch_size", type=int, default=50, help="For each node.")
    parser.add_argument("--folder", default="mnist", help="On HDFS, in your own folder.")
    args = parser.parse_args()
    if not Path("digits.npz").exists():
        sys.exit("There is no digits.npz. Run `python examples/digits.py`, then submit again.")

    logging.getLogger().setLevel(logging.WARNING)  # TensorFlowOnSpark logs a line each second.
    spark = SparkContext()
    args.cluster_size = args.cluster_size or int(
        spark.getConf().get("spark.executor.instances", "1")
    )
    hdfs("-rm", "-r", "-f", *(f"{args.folder}/{name}" for name in OUTPUTS))
    write_csv(spark, args)
    train(spark, args)
    predict(spark, args)
    spark.stop()


def write_csv(spark, args):
    """A line holds a label and 784 pixels."""
    digits = np.load("digits.npz")
    for part in ("train", "test"):
        labels = digits[f"y_{part}"]
        table = np.column_stack([labels, digits[f"x_{part}"].reshape(len(labels), -1)])
        rows = spark.parallelize(table, max(args.cluster_size, len(table) // 1000))
        rows.map(lambda row: ",".join(map(str, row))).saveAsTextFile(f"{args.folder}/csv/{part}")
        print(f"Wrote {len(table)} digits to hdfs://~/{args.folder}/csv/{part}")


def train(spark, args):
    lines = spark.textFile(f"{args.folder}/csv/train")
    # The nodes average their gradients at each step, so all must take the same number of steps.
    args.steps = lines.count() * args.epochs // (args.batch_size * args.cluster_size)
    batches = lines.repartition(args.cluster_size).mapPartitions(partial(draw_batches, args))
    cluster = TFCluster.run(
        spark,
        train_on_node,
        args,
        args.cluster_size,
        num_ps=0,
        input_mode=TFCluster.InputMode.SPARK,
        master_node="chief",
    )
    cluster.train(batches, num_epochs=1)
    cluster.shutdown()
    print(f"Trained for {args.steps} steps on {args.cluster_size} nodes.")
    print(f"Saved the model as hdfs://~/{args.folder}/model.keras")


def draw_batches(args, lines):
    """One more than a node takes, so that Spark's feeding lasts until the model is saved."""
    labels, pixels = parse(lines)
    random = np.random.default_rng(0)

    def endless():
        while True:
            yield from random.permutation(len(labels))

    order = endless()
    for _ in range(args.steps + 1):
        chosen = list(islice(order, args.batch_size))
        yield pixels[chosen], labels[chosen]


def train_on_node(args, node):
    """Runs on each executor, with TF_CONFIG set by TensorFlowOnSpark."""
    import keras
    import tensorflow as tf

    strategy = tf.distribute.MultiWorkerMirroredStrategy()
    with strategy.scope():
        keras.utils.set_random_seed(0)
        model = keras.Sequential(
            [keras.Input((784,)), keras.layers.Dense(256, "relu"), keras.layers.Dense(10)]
        )
        optimizer = keras.optimizers.Adam(0.003)
        optimizer.build(model.trainable_variables)

    def step(pixels, labels):
        with tf.GradientTape() as tape:
            losses = tf.nn.sparse_softmax_cross_entropy_with_logits(labels, model(pixels))
            loss = tf.nn.compute_average_loss(losses)
        optimizer.apply(tape.gradient(loss, model.trainable_variables), model.trainable_variables)

    step_together = tf.function(lambda *batch: strategy.run(step, batch), autograph=False)
    feed = node.get_data_feed()
    for _ in range(args.steps):
        [batch] = feed.next_batch(1)
        step_together(*batch)

    if node.job_name == "chief":
        # TensorFlow no longer writes to HDFS itself.
        model.save("model.keras")
        hdfs("-put", "model.keras", f"{args.folder}/model.keras")
    feed.terminate()


def predict(spark, args):
    """Each executor loads the model and labels its part of the held-out digits."""
    spark.addFile(f"hdfs:///user/{spark.sparkUser()}/{args.folder}/model.keras")
    pairs = spark.textFile(f"{args.folder}/csv/test").mapPartitions(predict_part).cache()
    pairs.map(lambda pair: f"{pair[0]} {pair[1]}").saveAsTextFile(f"{args.folder}/predictions")
    print(f"Wrote the labels and predictions to hdfs://~/{args.folder}/predictions")
    accuracy = pairs.map(lambda pair: pair[0] == pair[1]).mean()
    print(f"Accuracy on held-out digits: {accuracy:.3f}")


def predict_part(lines):
    import keras

    labels, pixels = parse(lines)
    model = keras.saving.load_model(SparkFiles.get("model.keras"))
    return zip(labels.tolist(), np.argmax(model(pixels), axis=1).tolist(), strict=True)


def parse(lines):
    table = np.loadtxt(lines, dtype=np.int32, delimiter=",", ndmin=2)
    return table[:, 0], table[:, 1:].astype(np.float32) / 255


def hdfs(*arguments):
    """`hadoop fs`, from Spark's own jars. The platform has set CLASSPATH and the user."""
    subprocess.run(["java", "org.apache.hadoop.fs.FsShell", *arguments], check=True)


if __name__ == "__main__":
    main()
