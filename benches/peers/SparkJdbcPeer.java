import java.util.function.LongFunction;
import org.apache.spark.sql.SparkSession;

/**
 * Spark's JDBC source on the table `payments`. The arguments are read|write, rows, partitions, and rows in a round
 * trip. JDBC_URL names the database. QUERY is SQL over `payments` for a read, and over `numbers (n)` for a write.
 *
 * <p>It prints the seconds that the work took and then its result. Neither the JVM's start nor a first, smaller run
 * that warms it up is in that time.
 */
public class SparkJdbcPeer {
  public static void main(String[] args) {
    long rows = Long.parseLong(args[1]);
    int partitions = Integer.parseInt(args[2]);
    String batch = args[3];
    String url = System.getenv("JDBC_URL") + "&reWriteBatchedInserts=true";
    String query = System.getenv("QUERY");
    SparkSession spark = SparkSession.builder().master("local[" + partitions + "]")
        .config("spark.driver.host", "127.0.0.1")
        .config("spark.driver.bindAddress", "127.0.0.1")
        .config("spark.ui.enabled", "false")
        .config("spark.log.level", "WARN")
        .config("spark.sql.shuffle.partitions", partitions)
        .getOrCreate();

    LongFunction<String> read = count -> {
      String table = count == rows ? "payments" : "(SELECT * FROM payments LIMIT " + count + ") AS some_payments";
      spark.read().format("jdbc").option("url", url).option("dbtable", table).option("fetchsize", batch)
          .option("partitionColumn", "id").option("lowerBound", 0L).option("upperBound", rows)
          .option("numPartitions", partitions)
          .load().createOrReplaceTempView("payments");
      return spark.sql(query).first().getString(0);
    };
    LongFunction<String> write = count -> {
      spark.range(0, count, 1, partitions).toDF("n").createOrReplaceTempView("numbers");
      spark.sql(query).write().format("jdbc").option("url", url).option("dbtable", "payments")
          .option("batchsize", batch).mode("overwrite").save();
      return "";
    };

    LongFunction<String> work = args[0].equals("read") ? read : write;
    work.apply(rows / 10);
    long started = System.nanoTime();
    String result = work.apply(rows);
    System.out.println((System.nanoTime() - started) / 1e9 + " " + result);
    spark.stop();
  }
}
