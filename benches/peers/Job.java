import java.util.Objects;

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

  /** Only workloads that write to PostgreSQL need it. */
  public static String databaseUrl() {
    return variable("DATABASE_URL");
  }

  public IllegalArgumentException unknownWorkload() {
    return new IllegalArgumentException("this peer has no workload called " + workload);
  }

  private static String variable(String name) {
    return Objects.requireNonNull(System.getenv(name), name + " is not set");
  }
}
