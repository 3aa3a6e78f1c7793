import static org.apache.spark.sql.functions.broadcast;
import static org.apache.spark.sql.functions.col;
import static org.apache.spark.sql.functions.expr;
import static org.apache.spark.sql.functions.window;

import java.util.Map;
import java.util.stream.Collectors;
import org.apache.spark.api.java.function.VoidFunction2;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.streaming.DataStreamReader;
import org.apache.spark.sql.streaming.DataStreamWriter;
import org.apache.spark.sql.streaming.Trigger;

/** Spark Structured Streaming: in real-time mode where that can do the work, and otherwise in micro-batches. */
public class SparkPeer {
  /** One payment for each user. In a drain, a larger micro-batch would take longer and upsert no more rows. */
  private static final int MICRO_BATCH_ROWS = 100_000;
  /** Large, to spread the cost of a micro-batch and let each reader count many rows before the shuffle. */
  private static final int WINDOWED_BATCH_ROWS = 1_000_000;

  public static void main(String[] args) throws Exception {
    Job job = Job.of(args);
    SparkSession.Builder session = SparkSession.builder().master("local[6]")
        .config("spark.driver.host", "127.0.0.1")
        .config("spark.driver.bindAddress", "127.0.0.1")
        .config("spark.ui.enabled", "false")
        .config("spark.log.level", "WARN")
        .config("spark.sql.shuffle.partitions", job.parallelism());
    DataStreamWriter<Row> writer = switch (job.workload()) {
      case "totals_to_postgres" -> toPostgres(job, forMicroBatches(session));
      case "windowed" -> windowed(job, forMicroBatches(session));
      default -> realTime(job, session);
    };
    writer.option("checkpointLocation", job.storage()).start().awaitTermination();
  }

  /** With the default five-minute batches, a short run never meets the pause between two. */
  private static DataStreamWriter<Row> realTime(Job job, SparkSession.Builder session) {
    SparkSession spark = session
        .config("spark.shuffle.streaming.networkBufferMaxWaitTimeMs", Math.max(1, job.lingerMs()))
        .config("spark.sql.streaming.stateStore.rocksdb.trackTotalNumberOfRows", "false")
        .getOrCreate();
    Dataset<Row> input = source(job, spark).load();
    Dataset<Row> merchants = spark.range(10_000).selectExpr("id AS merchant_id", "concat('merchant-', id) AS merchant");
    Dataset<Row> output = switch (job.workload()) {
      case "copy" -> input.select("key", "value");
      case "enrich" -> payments(input).filter("amount % 10 <> 0").join(broadcast(merchants), "merchant_id")
          .selectExpr("user_id AS key", "to_json(struct(id, user_id, merchant, amount, sent_us)) AS value");
      case "totals" -> totals(input).selectExpr("user_id AS key", "to_json(struct(user_id, n, total, sent_us)) AS value");
      case "handler" -> SparkHandler.judge(payments(input)).selectExpr("user_id AS key", "to_json(struct(*)) AS value");
      default -> throw job.unknownWorkload();
    };
    return toKafka(job, output).outputMode("update").trigger(Trigger.RealTime("5 minutes"));
  }

  /** Real-time mode has no append mode, and moves its watermark only between batches. */
  private static DataStreamWriter<Row> windowed(Job job, SparkSession spark) {
    Dataset<Row> counts = payments(source(job, spark).option("maxOffsetsPerTrigger", WINDOWED_BATCH_ROWS).load(), "merchant_id BIGINT, sent_us BIGINT")
        .selectExpr("merchant_id", "timestamp_micros(sent_us) AS ts").withWatermark("ts", Job.DELAY_MS + " milliseconds")
        .groupBy(col("merchant_id"), window(col("ts"), Job.WINDOW_MS + " milliseconds")).count()
        .selectExpr("to_json(struct(merchant_id, unix_micros(window.start) AS start_us, count AS n)) AS value");
    return toKafka(job, counts).outputMode("append");
  }

  private static DataStreamWriter<Row> toKafka(Job job, Dataset<Row> output) {
    return output.writeStream().format("kafka")
        .option("kafka.bootstrap.servers", job.brokers()).option("topic", job.out())
        .options(prefixed(job.producerSettings()));
  }

  private static Map<String, String> prefixed(Map<String, String> settings) {
    return settings.entrySet().stream().collect(Collectors.toMap(setting -> "kafka." + setting.getKey(), Map.Entry::getValue));
  }

  /** Micro-batches run back to back, with the least work between two. */
  private static SparkSession forMicroBatches(SparkSession.Builder session) {
    return session
        .config("spark.hadoop.fs.file.impl", QuickFiles.class.getName())
        .config("spark.sql.streaming.checkpointFileManagerClass",
            "org.apache.spark.sql.execution.streaming.checkpointing.FileSystemBasedCheckpointFileManager")
        .config("spark.sql.streaming.checkpoint.fileChecksum.enabled", "false")
        .config("spark.sql.streaming.stateStore.providerClass",
            "org.apache.spark.sql.execution.streaming.state.HDFSBackedStateStoreProvider")
        .config("spark.shuffle.compress", "false")
        .config("spark.locality.wait", "0")
        .getOrCreate();
  }

  /** Real-time mode has no foreachBatch. */
  private static DataStreamWriter<Row> toPostgres(Job job, SparkSession spark) {
    Upserts upserts = new Upserts(Job.databaseUrl(), job.out());
    VoidFunction2<Dataset<Row>, Long> write = (batch, id) -> batch.foreachPartition(upserts);
    DataStreamReader source = source(job, spark);
    if (job.drains()) source = source.option("maxOffsetsPerTrigger", MICRO_BATCH_ROWS);
    return totals(source.load()).writeStream().outputMode("update").foreachBatch(write);
  }

  private static DataStreamReader source(Job job, SparkSession spark) {
    return spark.readStream().format("kafka").option("kafka.bootstrap.servers", job.brokers())
        .option("subscribe", job.in()).option("startingOffsets", "earliest").options(prefixed(job.consumerSettings()));
  }

  private static Dataset<Row> payments(Dataset<Row> input) {
    return payments(input, "id BIGINT, user_id STRING, merchant_id BIGINT, amount BIGINT, sent_us BIGINT");
  }

  private static Dataset<Row> payments(Dataset<Row> input, String schema) {
    return input.selectExpr("from_json(CAST(value AS STRING), '" + schema + "') AS p").select("p.*");
  }

  private static Dataset<Row> totals(Dataset<Row> input) {
    return payments(input).groupBy("user_id")
        .agg(expr("count(*)").as("n"), expr("sum(amount)").as("total"), expr("max(sent_us)").as("sent_us"));
  }
}
