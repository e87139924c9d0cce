"""A local Spark. As a program, it runs a query over a folder's files, which a test can kill."""

import json
import os
import sys
from pathlib import Path

from pyspark.sql import SparkSession

from stream_cp.spark import calibrate


def session(cores=1):
    os.environ |= {"PYSPARK_PYTHON": sys.executable, "SPARK_LOCAL_IP": "127.0.0.1"}
    options = {
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.host": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.session.timeZone": "Asia/Tokyo",  # no result may depend on it
    }
    return SparkSession.builder.master(f"local[{cores}]").config(map=options).getOrCreate()


def run_query(spark, folder, config):
    """Takes the files of `in` that are new, one to a micro-batch, and writes the regions to `out`."""
    schema = spark.read.parquet(str(folder / "in")).schema
    stream = spark.readStream.schema(schema).option("maxFilesPerTrigger", 1).parquet(str(folder / "in"))
    writer = calibrate(stream, config).writeStream.option("checkpointLocation", str(folder / "checkpoint"))
    writer.trigger(availableNow=True).start(str(folder / "out"), "parquet").awaitTermination()


if __name__ == "__main__":
    run_query(session(), Path(sys.argv[1]), json.loads(sys.argv[2]))
