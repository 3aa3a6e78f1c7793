import java.util.HashMap;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;

/** What a peer is to do. The places come from the same variables as in the pipeline files of examples/. */
public record Job(
    String workload, boolean drains, int parallelism, long lingerMs, String brokers, String in, String out, String storage) {
  /** The batch size of every peer's producer. */
  public static final String BATCH_BYTES = "262144";

  /** The size of a window, and the delay of the watermark. */
  public static final long WINDOW_MS = 250, DELAY_MS = 240;

  /** The arguments are WORKLOAD drain|latency PARALLELISM LINGER_MS. */
  public static Job of(String[] args) {
    return new Job(args[0], args[1].equals("drain"), Integer.parseInt(args[2]), Long.parseLong(args[3]),
        variable("BROKERS"), variable("IN"), variable("OUT"), variable("STORAGE"));
  }

  /** The milliseconds between commits, if delivery is to be exactly once. */
  public Optional<Long> exactlyOnceMs() {
    return Optional.ofNullable(System.getenv("EXACTLY_ONCE_MS")).map(Long::valueOf);
  }

  public boolean usesRocksDb() {
    return System.getenv("ROCKSDB") != null;
  }

  /** Far from the broker, each round trip must carry more. */
  public Map<String, String> consumerSettings() {
    return isDistant() ? Map.of("max.partition.fetch.bytes", "8388608", "receive.buffer.bytes", "-1") : Map.of();
  }

  public Map<String, String> producerSettings() {
    Map<String, String> settings = new HashMap<>();
    settings.put("linger.ms", String.valueOf(lingerMs));
    settings.put("batch.size", BATCH_BYTES);
    settings.put("compression.type", System.getenv().getOrDefault("COMPRESSION", "none"));
    if (isDistant()) {
      settings.putAll(Map.of("batch.size", "1000000", "max.request.size", "4194304", "send.buffer.bytes", "-1"));
    }
    if (exactlyOnceMs().isPresent()) {
      // A transaction that follows closely on another is told to retry, which takes 100 ms by default.
      settings.putAll(Map.of("retry.backoff.ms", "10", "transaction.timeout.ms", "60000"));
    }
    return settings;
  }

  private static boolean isDistant() {
    return System.getenv("DISTANT") != null;
  }

  /** Only workloads that write to PostgreSQL need it. */
  public static String databaseUrl() {
    return variable("DATABASE_URL");
  }

  public IllegalArgumentException unknownWorkload() {
    return new IllegalArgumentException("this peer has no workload called " + workload);
  }

  static String variable(String name) {
    return Objects.requireNonNull(System.getenv(name), name + " is not set");
  }
}
