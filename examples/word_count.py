"""Prints the commonest words of a text in HDFS: spark-submit examples/word_count.py PATH"""

import sys
from operator import add

from pyspark import SparkContext

if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    with SparkContext(appName="word-count") as spark:
        words = spark.textFile(sys.argv[1]).flatMap(str.split)
        counts = words.map(lambda word: (word, 1)).reduceByKey(add)
        for word, count in counts.takeOrdered(10, key=lambda pair: -pair[1]):
            print(f"{count:8} {word}")
