import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.table.annotation.DataTypeHint;
import org.apache.flink.table.api.Schema;
import org.apache.flink.table.api.Table;
import org.apache.flink.table.api.TableDescriptor;
import org.apache.flink.table.api.TableEnvironment;
import org.apache.flink.table.api.TableResult;
import org.apache.flink.table.catalog.Column;
import org.apache.flink.table.data.StringData;
import org.apache.flink.table.functions.FunctionContext;
import org.apache.flink.table.functions.ScalarFunction;
import org.apache.flink.table.types.logical.LogicalType;
import org.apache.flink.util.ExceptionUtils;

/**
 * Flink SQL for Nexmark: one JVM that runs job after job, until its standard input ends.
 *
 * <p>Each line of input is a job: the path of a script whose last statement is the query, the output topic, and the
 * columns of the result's key, if it has one, all separated by tabs. The answers are "started" once the job is planned
 * and submitted, "finished" or "failed: CAUSE", and "ready" once its garbage is gone.
 */
public class FlinkSqlPeer {
  /** A lookup in a table that is held in memory. Flink's file connector has no lookup join. */
  public static class SideInput extends ScalarFunction {
    private static final long serialVersionUID = 1;
    private transient Map<Long, StringData> values;

    public void open(FunctionContext context) throws IOException {
      values = new HashMap<>();
      List<String> lines = Files.readAllLines(Path.of(System.getenv("SIDE_INPUT")));
      for (String line : lines.subList(1, lines.size())) {
        String[] fields = line.split(",");
        values.put(Long.valueOf(fields[0]), StringData.fromString(fields[1]));
      }
    }

    public @DataTypeHint(value = "STRING", bridgedTo = StringData.class) StringData eval(Long key) {
      return values.get(key);
    }
  }

  /** Nexmark gives Flink a function for this. It counts in the bytes, so no Java string is made. */
  public static class CountC extends ScalarFunction {
    private static final long serialVersionUID = 1;

    public long eval(@DataTypeHint(value = "STRING", bridgedTo = StringData.class) StringData text) {
      long count = 0;
      for (byte letter : text.toBytes()) {
        if (letter == 'c') count++;
      }
      return count;
    }
  }

  private static TableEnvironment environment(boolean updates) {
    Configuration config = new Configuration();
    config.setString("parallelism.default", "2");
    config.setString("pipeline.object-reuse", "true");
    config.setString("state.backend.type", "hashmap");
    config.setString("execution.checkpointing.interval", "10 s");
    config.setString("execution.checkpointing.dir", "file://" + System.getenv("STORAGE"));
    config.setString("restart-strategy.type", "none");
    config.setString("rest.bind-address", "127.0.0.1");
    config.setString("jobmanager.bind-host", "127.0.0.1");
    config.setString("table.local-time-zone", "UTC");
    // Mini-batches fold a key's updates, and turn on local aggregation. Elsewhere they would only delay watermarks.
    if (updates) {
      config.setString("table.exec.mini-batch.enabled", "true");
      config.setString("table.exec.mini-batch.allow-latency", "2 s");
      config.setString("table.exec.mini-batch.size", "50000");
      config.setString("table.exec.sink.upsert-materialize", "NONE");
    }
    TableEnvironment environment = TableEnvironment.create(config);
    environment.createTemporarySystemFunction("side_input", SideInput.class);
    environment.createTemporarySystemFunction("count_c", CountC.class);
    return environment;
  }

  private static TableDescriptor sink(Table result, String topic, List<String> key) {
    Schema.Builder schema = Schema.newBuilder();
    for (Column column : result.getResolvedSchema().getColumns()) {
      LogicalType type = column.getDataType().getLogicalType().copy(!key.contains(column.getName()));
      schema.column(column.getName(), type.asSerializableString());
    }
    TableDescriptor.Builder sink = TableDescriptor.forConnector(key.isEmpty() ? "kafka" : "upsert-kafka")
        .option("topic", topic)
        .option("properties.bootstrap.servers", System.getenv("BROKERS"))
        .option("properties.linger.ms", "100")
        .option("properties.batch.size", Job.BATCH_BYTES)
        .option("value.format", "json")
        .option("value.json.timestamp-format.standard", "ISO-8601")
        .option("value.json.encode.decimal-as-plain-number", "true");
    if (!key.isEmpty()) {
      schema.primaryKey(key);
      sink.option("key.format", "json");
    }
    return sink.schema(schema.build()).build();
  }

  private static void run(List<String> job) throws Exception {
    List<String> statements = List.of(Files.readString(Path.of(job.get(0))).split(";\n"));
    List<String> key = job.subList(2, job.size());
    TableEnvironment environment = environment(!key.isEmpty());
    statements.subList(0, statements.size() - 1).forEach(environment::executeSql);
    Table result = environment.sqlQuery(statements.get(statements.size() - 1));
    TableResult running = result.executeInsert(sink(result, job.get(1), key));
    System.out.println("started");
    running.await();
    System.out.println("finished");
  }

  public static void main(String[] args) throws IOException {
    BufferedReader jobs = new BufferedReader(new InputStreamReader(System.in));
    for (String job = jobs.readLine(); job != null; job = jobs.readLine()) {
      try {
        run(List.of(job.split("\t")));
      } catch (Exception failure) {
        Throwable cause = ExceptionUtils.findThrowable(failure, found -> found.getCause() == null).orElse(failure);
        System.out.println("failed: " + cause.toString().replace('\n', ' '));
      }
      System.gc();
      System.out.println("ready");
    }
    System.exit(0);
  }
}
