"""The population example's window features in PySpark, for `benchmarks.population` to time.

It runs in an environment of its own: `python population_spark.py DATA PLAN.json FORM...`. It prints JSON: the
seconds of each run, less the start of Java, and each feature's total, by which the two results are compared.
"""

import json
import sys
import tempfile
import time
from functools import reduce

import pyspark
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as f


def long_form(spark, data, plan):
    """One row for each person and feature that is not zero."""
    pieces = []
    for table, own in plan["tables"].items():
        events = spark.read.parquet(f"{data}/{table}_*.parquet").withColumnRenamed(own["code"], "code")
        events = events.where(f.col("date") <= f.to_date(f.lit(plan["cut_off"])))
        if any(kind == "count" for *_, kind in own["links"]):
            events = events.dropDuplicates()
        key = f.substring("code", 1, 3) if own["by_category"] else f.lower("code")
        links = spark.createDataFrame(own["links"], "key string, feature int, after string, kind string")
        links = f.broadcast(links.withColumn("after", f.to_date("after")))
        pieces.append(
            events.withColumn("key", key)
            .join(links, "key")
            .where(f.col("date") > f.col("after"))
            .select("person_id", "feature", (f.col("kind") == "flag").alias("is_flag"))
        )
    counted = reduce(DataFrame.union, pieces).groupBy("person_id", "feature", "is_flag").count()
    return counted.select(
        "person_id", "feature", f.when(f.col("is_flag"), 1).otherwise(f.col("count")).alias("value")
    )


def as_table(spark, data, plan, form):
    rows = long_form(spark, data, plan)
    if form == "long":
        return rows
    if form == "sparse":
        rows = rows.groupBy("person_id").agg(
            f.collect_list("feature").alias("features"), f.collect_list("value").alias("values")
        )
    else:
        rows = rows.groupBy("person_id").pivot("feature", plan["features"]).sum("value")
    return spark.read.parquet(f"{data}/people_*.parquet").join(rows, "person_id", "left")


def main(data, plan_file, forms):
    with open(plan_file) as file, tempfile.TemporaryDirectory() as scratch:  # noqa: PTH123
        plan = json.load(file)
        spark = (
            SparkSession.builder.master("local[2]")
            .config("spark.driver.host", "127.0.0.1")
            .config("spark.driver.bindAddress", "127.0.0.1")
            .config("spark.ui.enabled", "false")
            .config("spark.ui.showConsoleProgress", "false")
            .config("spark.driver.memory", "8g")
            .config("spark.sql.shuffle.partitions", "8")
            .config("spark.local.dir", scratch)
            .config("spark.sql.warehouse.dir", scratch)
            .getOrCreate()
        )
        seconds = {}
        for form in forms:
            started = time.perf_counter()
            as_table(spark, data, plan, form).write.mode("overwrite").parquet(f"{scratch}/{form}")
            seconds.setdefault(form, []).append(time.perf_counter() - started)
        totals = spark.read.parquet(f"{scratch}/long").groupBy("feature").sum("value").collect()
        spark.stop()
    print(json.dumps({"version": pyspark.__version__, "seconds": seconds, "totals": dict(totals)}))


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], sys.argv[3:])
