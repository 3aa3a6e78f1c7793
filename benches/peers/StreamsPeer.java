import java.nio.ByteBuffer;
import java.util.Properties;
import org.apache.kafka.common.serialization.Serde;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.state.Stores;

/** Kafka Streams, with state in memory. The input is keyed by user, so nothing is repartitioned. */
public class StreamsPeer {
  public static void main(String[] args) {
    Job job = Job.of(args);
    Properties config = new Properties();
    config.put("application.id", job.out() + "-app");
    config.put("bootstrap.servers", job.brokers());
    config.put("state.dir", job.storage());
    config.put("num.stream.threads", job.parallelism());
    job.consumerSettings().forEach((name, value) -> config.put("consumer." + name, value));
    job.producerSettings().forEach((name, value) -> config.put("producer." + name, value));
    config.put("statestore.cache.max.bytes", "0");
    config.put("commit.interval.ms", job.exactlyOnceMs().orElse(10_000L));
    config.put("processing.guarantee", job.exactlyOnceMs().isPresent() ? "exactly_once_v2" : "at_least_once");
    config.put("default.key.serde", Serdes.StringSerde.class);
    config.put("default.value.serde", Serdes.ByteArraySerde.class);

    StreamsBuilder builder = new StreamsBuilder();
    KStream<String, byte[]> input = builder.stream(job.in());
    KStream<String, byte[]> output = switch (job.workload()) {
      case "copy" -> input;
      case "enrich" -> input.mapValues(Work::parse).filter((k, p) -> Work.keep(p)).mapValues(p -> Work.json(Work.enrich(p)));
      case "totals" -> input.groupByKey()
          .aggregate(Work.Total::new, (k, value, total) -> total.add(Work.parse(value)),
              Materialized.<String, Work.Total>as(Stores.inMemoryKeyValueStore("totals")).withValueSerde(totalSerde()))
          .toStream().mapValues(Work::json);
      default -> throw job.unknownWorkload();
    };
    output.to(job.out());
    new KafkaStreams(builder.build(), config).start();
  }

  private static Serde<Work.Total> totalSerde() {
    return Serdes.serdeFrom(
        (topic, t) -> ByteBuffer.allocate(24).putLong(t.n).putLong(t.total).putLong(t.sent_us).array(),
        (topic, bytes) -> {
          if (bytes == null) return null;
          ByteBuffer in = ByteBuffer.wrap(bytes);
          Work.Total t = new Work.Total();
          t.n = in.getLong();
          t.total = in.getLong();
          t.sent_us = in.getLong();
          return t;
        });
  }
}
